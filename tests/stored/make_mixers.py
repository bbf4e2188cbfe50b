"""Stores what other people's implementations of the mixers give, in mixers.npz.

    pip install torch transformers==5.27.1 xlstm==2.0.6 minGRU-pytorch==0.2.1
    python -m tests.stored.make_mixers

Each function below runs one of theirs on our weights `w`, by name, and an input x [B, T, d].
"""

from unittest import mock

import numpy as np
import torch
from minGRU_pytorch.minGRU import minGRU
from torch.func import functional_call
from transformers import Mamba2Config, Qwen3NextConfig
from transformers.models.mamba2.modeling_mamba2 import Mamba2Mixer
from transformers.models.qwen3_next import modeling_qwen3_next as qwen
from xlstm import mLSTMLayer, mLSTMLayerConfig, sLSTMLayer, sLSTMLayerConfig

from tests.families.test_mixers import HEADS, MIXERS, REFERENCE, WIDTH, mixer_of

SIZE, LENGTH = WIDTH // HEADS, 11


def taps(w):
    return w["convolution"].T[:, None]


def mingru(w, x):
    convolved = torch.conv1d(x.mT, taps(w), padding=3, groups=WIDTH)[..., :LENGTH].mT
    weights = {"to_hidden_and_gate.weight": w["project"].T, "to_out.weight": w["merge"].T}
    return functional_call(minGRU(WIDTH, 2), weights, x + convolved)


def mamba2(w, x):
    sizes = {"num_heads": HEADS, "head_dim": 2 * SIZE, "state_size": 3, "n_groups": 1}
    config = Mamba2Config(hidden_size=WIDTH, chunk_size=4, layer_norm_epsilon=1e-5, **sizes)
    weights = {
        "in_proj.weight": w["project"].T,
        "conv1d.weight": taps(w),
        "conv1d.bias": w["convolution_bias"],
        "dt_bias": w["step_bias"],
        "A_log": w["log_rate"],
        "D": w["skip"],
        "norm.weight": w["gain"],
        "out_proj.weight": w["merge"].T,
    }
    return functional_call(Mamba2Mixer(config, 0).eval(), weights, x, strict=True)


def deltanet(w, x):
    sizes = {f"linear_{part}_head_dim": SIZE for part in ("key", "value")}
    sizes |= {f"linear_num_{part}_heads": HEADS for part in ("key", "value")}
    config = Qwen3NextConfig(hidden_size=WIDTH, rms_norm_eps=1e-5, **sizes)

    def head_first(rows, parts):
        return rows.reshape(parts, HEADS, -1, WIDTH).transpose(0, 1).reshape(-1, WIDTH)

    weights = {
        "in_proj_qkvz.weight": head_first(w["project"].T[: 4 * WIDTH], 4),
        "in_proj_ba.weight": head_first(w["project"].T[4 * WIDTH :], 2),
        "conv1d.weight": taps(w),
        "dt_bias": w["step_bias"],
        "A_log": w["log_rate"],
        "norm.weight": w["gain"],
        "out_proj.weight": w["merge"].T,
    }
    return functional_call(qwen.Qwen3NextGatedDeltaNet(config, 0), weights, x, strict=True)


def deltanet_negative(w, x):
    def doubled(*arguments, beta, **options):
        return qwen.torch_recurrent_gated_delta_rule(*arguments, beta=2 * beta, **options)

    with mock.patch.object(qwen, "torch_chunk_gated_delta_rule", doubled):
        return deltanet(w, x)


def mlstm(w, x):
    sizes = {"qkv_proj_blocksize": 2 * SIZE, "num_heads": HEADS, "context_length": LENGTH}
    config = mLSTMLayerConfig(embedding_dim=WIDTH, round_proj_up_to_multiple_of=1, **sizes)
    weights = {
        "proj_up.weight": w["project"].T,
        "conv1d.conv.weight": taps(w),
        "conv1d.conv.bias": w["convolution_bias"],
        "q_proj.weight": w["query_key"].mT[:, : 2 * SIZE],
        "k_proj.weight": w["query_key"].mT[:, 2 * SIZE :],
        "v_proj.weight": w["value"].mT,
        "mlstm_cell.igate.weight": w["gates"].T[:HEADS],
        "mlstm_cell.fgate.weight": w["gates"].T[HEADS:],
        "mlstm_cell.igate.bias": w["gate_bias"][:HEADS],
        "mlstm_cell.fgate.bias": w["gate_bias"][HEADS:],
        "mlstm_cell.outnorm.weight": w["gain"] - 1,
        "learnable_skip": w["skip"],
        "proj_down.weight": w["merge"].T,
    }
    return functional_call(mLSTMLayer(config), weights, x)


def slstm(w, x):
    config = sLSTMLayerConfig(
        embedding_dim=WIDTH, num_heads=HEADS, backend="vanilla", dtype="float32"
    )
    layer, recurrent = sLSTMLayer(config), w["recurrent"].reshape(HEADS, SIZE, 4 * SIZE).mT
    weights = {
        "conv1d.conv.weight": taps(w),
        "conv1d.conv.bias": w["convolution_bias"],
        "slstm_cell._recurrent_kernel_": recurrent,
        "slstm_cell._bias_": w["gate_bias"],
        "group_norm.weight": w["gain"] - 1,
    }
    # Our W is a full matrix. Their fgate feeds the input gate, and their igate the forget gate.
    matrices = torch.cat([w["input_forget"], w["candidate_output"]], 1).T.chunk(4)
    for name, matrix in zip(("fgate", "igate", "zgate", "ogate"), matrices, strict=True):
        setattr(layer, name, torch.nn.Linear(WIDTH, WIDTH, bias=False))
        weights[f"{name}.weight"] = matrix
    return functional_call(layer, weights, x)


def main():
    random, arrays = np.random.default_rng(0), {}
    for name in MIXERS:
        shapes = {weight.name: weight.shape for weight in mixer_of(name).weights}
        shapes |= dict.fromkeys(["x", "upstream"], (2, LENGTH, WIDTH))
        values = {key: random.normal(0, 0.6, shape).astype("f4") for key, shape in shapes.items()}
        w = {key: torch.tensor(value, requires_grad=True) for key, value in values.items()}
        (globals()[name](w, w["x"]) * w["upstream"]).sum().backward()
        arrays |= {f"{name}/{key}": value for key, value in values.items()}
        # The gradient at `upstream` is the output.
        arrays |= {f"{name}/d_{key}": tensor.grad.numpy() for key, tensor in w.items()}
    np.savez_compressed(REFERENCE, **arrays)


if __name__ == "__main__":
    main()
