from copy import deepcopy
from itertools import islice

import numpy as np
import pytest
import torch
from monai.bundle import run
from torch import nn

from corotree.pipeline.api import SHIPPED_BUNDLE, InputError
from corotree.pipeline.experiments.common import CONFIGS, pretraining_configs
from corotree.pipeline.pretraining.optimizer import Muon, _orthogonalised
from corotree.pipeline.pretraining.patches import SimulatedPatches, _filtered, _response
from corotree.pipeline.pretraining.stream import SimulatedBatches, any_scanner
from corotree.pipeline.pretraining.weights import blend_unet
from corotree.pipeline.simulation.scanner import Scanner
from corotree.transforms.volume.tissue import unet_channels


def train(folder, *names, **options):
    configs = pretraining_configs(*names)
    options |= {"epochs": 1, "steps_per_epoch": 3, "batch_size": 2, "workers": 0, "device": "cpu"}
    options |= {"samples::first_chests": 1, "samples::chests": 1, "output_dir": str(folder)}
    run(config_file=configs, meta_file=str(CONFIGS / "metadata.json"), logging_file=False, **options)


def test_the_two_configs_make_a_whole_model(segmenter, tmp_path):
    start = segmenter.network.unet.state_dict()
    torch.save(start, tmp_path / "start.pt")
    train(
        tmp_path, "pretrain_unet", unet_weights=str(tmp_path / "start.pt"), learning_rate=1e-5, **{"source::size": 48}
    )
    train(tmp_path, "pretrain_tree")
    unet, model = (torch.load(tmp_path / name, weights_only=True) for name in ("unet.pt", "model.pt"))
    assert model.keys() == segmenter.network.state_dict().keys()
    assert all(model[f"unet.{name}"].equal(value) for name, value in unet.items())
    moved = max((unet[name] - start[name]).abs().max() for name in unet if name.endswith("weight"))
    assert 0 < moved < 1e-3
    assert model["tree.encode_fine.0.adn.N.num_batches_tracked"] == 3


def test_further_training_moves_only_the_tree_networks_weights(segmenter, tmp_path):
    train(tmp_path, "pretrain_tree", "pretrain_further", bundle_root=str(SHIPPED_BUNDLE))
    start, model = segmenter.network.state_dict(), torch.load(tmp_path / "model.pt", weights_only=True)
    moved = {name: (model[name] - start[name]).abs().max() for name in start if not model[name].equal(start[name])}
    assert moved.keys() == dict(segmenter.network.tree.named_parameters("tree")).keys()
    assert max(moved.values()) < 0.01


@pytest.mark.parametrize("size", [32, 56])
def test_patches_that_the_unet_cannot_learn_from_are_refused(size):
    with pytest.raises(InputError, match=f"size {size}"):
        SimulatedPatches(size)


def test_a_fixed_pool_gives_the_same_batches_from_a_worker_and_from_its_cache(tmp_path):
    def batches(workers):
        torch.manual_seed(0)
        fixed = {"chests": 1, "first_chests": 1, "cache": str(tmp_path)}
        return list(islice(SimulatedBatches(SimulatedPatches(48), 2, "cpu", workers, pool=8, **fixed), 2))

    drawn, cached = batches(1), batches(0)
    assert all(one[key].equal(other[key]) for one, other in zip(drawn, cached, strict=True) for key in one)
    assert not drawn[0]["image"].equal(drawn[1]["image"])


def test_batched_filtering_equals_the_plain_product():
    volumes, matrices = torch.rand(2, 5, 5, 5), torch.rand(2, 3, 5, 5)
    plain = torch.einsum("bix,bjy,bkz,bxyz->bijk", *matrices.unbind(1), volumes)
    assert torch.allclose(_filtered(volumes, matrices), plain, atol=1e-4)


def test_a_batched_scanner_keeps_levels_and_adds_about_its_noise():
    rng = np.random.default_rng(3)
    noise_hu, response = Scanner.draw(rng, any_scanner(rng)).noise_hu, _response(np.random.default_rng(3), 48)
    assert torch.allclose(_filtered(torch.ones(1, 48, 48, 48), response["blur"][None]), torch.tensor(1.0), atol=1e-3)
    assert 0.6 < _filtered(torch.randn(1, 48, 48, 48), response["grain"][None]).std() / noise_hu < 1.05


@pytest.mark.parametrize("shape", [(6, 40), (40, 6)])
def test_orthogonalising_evens_out_the_singular_values(shape):
    torch.manual_seed(0)
    values = torch.linalg.svdvals(_orthogonalised(torch.randn(2, *shape) * torch.logspace(-1, 0, shape[1])))
    assert values.min() > 0.6 and values.max() < 1.25


def test_muon_fits_a_convolution():
    torch.manual_seed(0)
    truth, learner, images = nn.Conv2d(2, 4, 3), nn.Conv2d(2, 4, 3), torch.randn(8, 2, 9, 9)
    optimizer, wanted = Muon(learner, lr=0.01, weight_decay=0), truth(images).detach()
    for step in range(200):
        optimizer.param_groups[0]["lr"] = 0.02 * (1 - step / 200)
        optimizer.zero_grad()
        (loss := (learner(images) - wanted).square().mean()).backward()
        optimizer.step()
    assert loss < 0.01 * wanted.var()


def test_the_unet_sees_a_faint_scan_as_an_ordinary_one():
    tissue, enhancement = torch.tensor([-100.0, 50, 50, 50]), torch.tensor([0.0, 0, 115, 230])
    assert torch.allclose(unet_channels(tissue + 0.6 * enhancement, 188), unet_channels(tissue + enhancement, 280))
    assert unet_channels(tissue + 2 * enhancement, 510)[0, 3] == 510 / 500


def test_a_blend_lies_between_two_unets_and_lowers_only_the_vein_class(segmenter):
    earlier, unet = segmenter.network.state_dict(), segmenter.network.unet
    further = {name: tensor + 1 for name, tensor in unet.state_dict().items()}
    assert torch.allclose(blend_unet(earlier, further, 0.25, 0)["unet.head.weight"], unet.head.weight + 0.25)
    network, image = deepcopy(segmenter.network), torch.rand(1, 2, 16, 16, 16)
    network.load_state_dict(blend_unet(earlier, further, 0, -2))
    assert torch.allclose((network(image) - unet(image)).mean((0, 2, 3, 4)), torch.tensor([0.0, 0, 0, -2]), atol=1e-3)
