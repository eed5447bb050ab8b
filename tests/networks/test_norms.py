import pytest
import torch
from torch import nn

from corotree.networks.norms import NormedConvolution, keep_statistics


@pytest.mark.parametrize("dims", [2, 3])
def test_a_folded_norm_equals_the_three_layers_in_values_and_gradients(dims):
    torch.manual_seed(dims)
    layer, features = NormedConvolution(dims, 3, 5, stride=2).double(), torch.randn(4, 3, *[7] * dims).double()
    for values in (*layer.adn.parameters(), layer.adn.N.running_mean, layer.adn.N.running_var):
        nn.init.uniform_(values, 0.1, 2)
    keep_statistics(layer)
    fast, plain = layer(features), layer.adn(layer.conv(features))
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(out.square().sum(), [*layer.parameters()]) for out in (fast, plain))
    )
    assert layer.training and layer.adn.N.num_batches_tracked == 0
