import numpy as np
import pytest
import torch
import torch.nn.functional as F

from corotree.networks.tree_lstm import Levels, Recurrence, SequentialConvLSTM, TreeConvLSTM


def random_forest(seed, count=24):
    """Two or more trees, a trifurcation at least, and nodes in no useful order."""
    rng = np.random.default_rng(seed)
    parent = np.array([-1, 0, 0, 0, -1] + [rng.integers(-1, node) for node in range(5, count)])
    if seed % 2:  # two long chains, whose levels are straight or crossed
        parent[11:] = np.arange(9, count - 2)
    new = rng.permutation(count)
    shuffled = np.empty(count, int)
    shuffled[new] = np.where(parent < 0, -1, new[parent])
    return torch.from_numpy(shuffled)


def literal(cell, X, children):
    """Equations 13-19, one node at a time."""
    (W_i, W_o, W_m, W_f), (b_i, b_o, b_m, b_f) = cell.W.weight.chunk(4), cell.W.bias.chunk(4)
    (U_i, U_o, U_m), U_f = cell.U_iom.weight.chunk(3), cell.U_f.weight

    def conv(weight, x, bias=None):
        return F.conv2d(x, weight, bias, padding=1)

    def state(j):
        below = [state(child) for child in children(j)]
        H_sum = sum((H for H, _ in below), torch.zeros_like(X[j]))
        i = torch.sigmoid(conv(W_i, X[j], b_i) + conv(U_i, H_sum))
        f = [torch.sigmoid(conv(W_f, X[j], b_f) + conv(U_f, H)) for H, _ in below]
        o = torch.sigmoid(conv(W_o, X[j], b_o) + conv(U_o, H_sum))
        M = torch.tanh(conv(W_m, X[j], b_m) + conv(U_m, H_sum))
        C = sum(f_jl * C_l for f_jl, (_, C_l) in zip(f, below, strict=True)) + i * M
        return o * torch.tanh(C), C

    return torch.stack([state(j)[0] for j in range(len(X))])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", [TreeConvLSTM, SequentialConvLSTM])
def test_batched_cell_equals_the_equations_in_values_and_gradients(kind, seed, monkeypatch):
    monkeypatch.setattr("corotree.networks.tree_lstm._LEVELS_AT_ONCE", 2 + seed)
    torch.manual_seed(seed)
    layer, parent = kind(3).double(), random_forest(seed)
    X = torch.randn(len(parent), 3, 5, 4, dtype=torch.float64, requires_grad=True)

    def heard_by(j):
        return (parent == j).nonzero()[:, 0] if kind is TreeConvLSTM else parent[j : j + 1][parent[j : j + 1] >= 0]

    fast, slow = layer(X, parent), literal(layer.cell, X, heard_by)
    torch.testing.assert_close(fast, slow)
    probe, inputs = torch.randn_like(fast), [X, *layer.parameters()]
    torch.testing.assert_close(torch.autograd.grad(fast, inputs, probe), torch.autograd.grad(slow, inputs, probe))


def test_a_chain_of_3000_nodes_runs_forward_and_back():
    X = torch.randn(3000, 2, 4, 4, requires_grad=True)
    hidden = TreeConvLSTM(2)(X, torch.arange(3000) - 1)
    hidden.sum().backward()
    assert hidden.isfinite().all() and X.grad.isfinite().all() and X.grad[-1].any()


@pytest.mark.parametrize(
    ("name", "heard"),
    [("none", [1]), ("sequential", [0, 1]), ("tree", [1, 3]), ("bidirectional_tree", [0, 1, 2, 3])],
)
def test_each_recurrence_hears_the_nodes_that_its_name_says(name, heard):
    X = torch.randn(5, 2, 3, 3, requires_grad=True)
    Recurrence[name](2)(X, torch.tensor([-1, 0, 0, 1, -1]))[1].sum().backward()
    assert X.grad.flatten(1).any(1).nonzero()[:, 0].tolist() == heard


@pytest.mark.parametrize("parent", [[1, 0], [0], [-1, 2, 3, 1]])
def test_a_cycle_is_refused(parent):
    with pytest.raises(ValueError, match="cycle"):
        Levels.of(torch.tensor(parent))
