"""The paper's tree-structured ConvLSTM, run on all the nodes of a tree level at once.

A forest is a vector `parent`, with -1 at each root. Its nodes may come in any order. Where one forest serves many
calls, pass its `Levels` instead.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from monai.networks.layers.factories import LayerFactory
from torch import Tensor, nn

_LEVELS_AT_ONCE = 32  # on a CPU, where the gates of a whole tree would fall out of the cache


@dataclass(frozen=True)
class Levels:
    """A forest's nodes grouped by depth, roots first."""

    order: Tensor  # node numbers, level after level
    sizes: list[int]
    parents: tuple[Tensor, ...]  # for each level, where its nodes' parents stand in the level above
    straight: list[bool]  # whether a level only continues the one above, node for node, as most of a vessel tree does

    @classmethod
    def of(cls, parent: "Tensor | Levels") -> "Levels":
        if isinstance(parent, Levels):
            return parent
        depth, ancestor = (parent >= 0).long(), parent
        for _ in range(len(parent).bit_length()):  # each round doubles how far a node has looked up
            looking = ancestor >= 0
            depth = depth + depth[ancestor] * looking
            ancestor = torch.where(looking, ancestor[ancestor], ancestor)
        if (ancestor >= 0).any():
            raise ValueError("`parent` holds a cycle; expected a forest with -1 at each root")
        order, counts = depth.argsort(stable=True), depth.bincount()
        place_in_level = order.argsort() - (counts.cumsum(0) - counts)[depth]
        sizes, in_line = counts.tolist(), (place_in_level[parent] == place_in_level) & (parent >= 0)
        straight = (depth[in_line].bincount(minlength=len(sizes)) == counts) & (counts == counts.roll(1))
        return cls(order, sizes, place_in_level[parent[order]].split(sizes), straight.tolist())

    def split(self, features: Tensor) -> tuple[Tensor, ...]:
        return features[self.order].split(self.sizes)

    def join(self, levels: list[Tensor]) -> Tensor:
        return torch.cat(levels)[self.order.argsort()]


class TreeConvLSTMCell(nn.Module):
    """Equations 13-19: a child-sum ConvLSTM cell with one forget gate per child."""

    def __init__(self, in_channels: int, channels: int, kernel_size: int = 3) -> None:
        super().__init__()
        self.W = nn.Conv2d(in_channels, 4 * channels, kernel_size, padding="same")  # for i, o, M and f
        self.U_iom = nn.Conv2d(channels, 3 * channels, kernel_size, padding="same", bias=False)
        self.U_f = nn.Conv2d(channels, channels, kernel_size, padding="same", bias=False)

    def forward(self, wx: Tensor, children: tuple[Tensor, Tensor, Tensor] | None) -> tuple[Tensor, Tensor]:
        """States (H_j, C_j) of nodes j, given `wx` = W * X_j and, for their children l, (H_l, C_l, j)."""
        i, o, m, f = wx.chunk(4, 1)
        kept = torch.zeros_like(f)
        if children is not None:
            h_l, c_l, j = children
            h_sum = torch.zeros_like(f).index_add(0, j, h_l)  # (13)
            u_i, u_o, u_m = self.U_iom(h_sum).chunk(3, 1)
            i, o, m = i + u_i, o + u_o, m + u_m
            f_jl = torch.sigmoid(f[j] + self.U_f(h_l))  # (15)
            kept = kept.index_add(0, j, f_jl * c_l)
        c_j = kept + torch.sigmoid(i) * torch.tanh(m)  # (14), (17), (18)
        return torch.sigmoid(o) * torch.tanh(c_j), c_j  # (16), (19)

    def wx(self, levels: Sequence[Tensor]) -> Iterator[Tensor]:
        """W * X of each level in turn, computed for many at once."""
        at_once = _LEVELS_AT_ONCE if levels[0].is_cpu else len(levels)
        for start in range(0, len(levels), at_once):
            group = levels[start : start + at_once]
            yield from self.W(torch.cat(list(group))).split([len(level) for level in group])

    def stacked_u(self, dtype: torch.dtype) -> Tensor:
        return torch.cat([self.U_iom.weight, self.U_f.weight]).to(dtype)

    @staticmethod
    def chain(wx: Tensor, h_l: Tensor, c_l: Tensor, stacked_u: Tensor) -> tuple[Tensor, Tensor]:
        """`forward` in half the operations, for nodes that each have the one child in their own row."""
        gates = wx + F.conv2d(h_l, stacked_u, padding="same")
        i, o, _, f = torch.sigmoid(gates).chunk(4, 1)
        c_j = f * c_l + i * torch.tanh(gates.chunk(4, 1)[2])
        return o * torch.tanh(c_j), c_j


class TreeConvLSTM(nn.Module):
    """Leaves to root: each node hears all its children. Maps features (N, C, H, W) to hidden states of that shape."""

    def __init__(self, channels: int, kernel_size: int = 3) -> None:
        super().__init__()
        self.cell = TreeConvLSTMCell(channels, channels, kernel_size)

    def forward(self, features: Tensor, parent: Tensor | Levels) -> Tensor:
        levels = Levels.of(parent)
        upward = self.cell.wx(levels.split(features)[::-1])
        h, c = self.cell(next(upward), None)
        hidden, u = [h], self.cell.stacked_u(h.dtype)
        for wx, parents, straight in zip(upward, levels.parents[:0:-1], levels.straight[:0:-1], strict=True):
            h, c = self.cell.chain(wx, h, c, u) if straight else self.cell(wx, (h, c, parents))
            hidden.append(h)
        return levels.join(hidden[::-1])


class SequentialConvLSTM(TreeConvLSTM):
    """Root to leaves: each node hears only its parent, which makes the cell a plain ConvLSTM along every path."""

    def forward(self, features: Tensor, parent: Tensor | Levels) -> Tensor:
        levels = Levels.of(parent)
        downward = self.cell.wx(levels.split(features))
        h, c = self.cell(next(downward), None)
        hidden, u = [h], self.cell.stacked_u(h.dtype)
        for wx, parents, straight in zip(downward, levels.parents[1:], levels.straight[1:], strict=True):
            h, c = self.cell.chain(wx, h, c, u) if straight else self.cell.chain(wx, h[parents], c[parents], u)
            hidden.append(h)
        return levels.join(hidden)


class BidirectionalTreeConvLSTM(nn.Module):
    """Up the tree and down again, so that each node hears the whole tree."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.up, self.down = TreeConvLSTM(channels), SequentialConvLSTM(channels)

    def forward(self, features: Tensor, parent: Tensor | Levels) -> Tensor:
        levels = Levels.of(parent)
        upward = self.up(features, levels)
        return upward + self.down(upward, levels)


class NoRecurrence(nn.Module):
    """Each frame on its own."""

    def __init__(self, channels: int) -> None:
        super().__init__()

    def forward(self, features: Tensor, parent: Tensor | Levels) -> Tensor:
        return features


Recurrence = LayerFactory(name="Recurrence", description="How the frames of a tree inform each other.")
Recurrence.add_factory_class("none", NoRecurrence)
Recurrence.add_factory_class("sequential", SequentialConvLSTM)
Recurrence.add_factory_class("tree", TreeConvLSTM)
Recurrence.add_factory_class("bidirectional_tree", BidirectionalTreeConvLSTM)
