"""Small models of FunASR and wekws, written by PyTorch, and recordings of tones that stand for words."""

from pathlib import Path

import numpy as np
import onnx
import soundfile
import torch
import yaml
from onnx import TensorProto, helper, numpy_helper
from torch.nn import functional

RATE, BINS, HIDDEN, WIDTH, BLOCKS = 8000, 8, 12, 6, 2
TONES = {"low": 300, "mid": 1100, "high": 2800}
TOKENS = ("<blank>", "<unk>", *TONES)


def state_dict(toolkit, inputs, outputs, right=2):
    generator, tensors = torch.Generator().manual_seed(0), {}
    prefix, parts = ("backbone.", "012") if toolkit == "wekws" else ("encoder.", ("linear", "fsmn_block", "affine"))

    def add(name, *shape):
        tensors[prefix + name] = torch.randn(shape, generator=generator) * 0.3

    def dense(name, inputs, outputs):
        add(f"{name}.linear.weight", outputs, inputs), add(f"{name}.linear.bias", outputs)

    dense("in_linear1", inputs, 7), dense("in_linear2", 7, HIDDEN)
    for block in range(BLOCKS):
        projection, memory, expansion = (f"fsmn.{block}.{part}" for part in parts)
        add(f"{projection}.linear.weight", WIDTH, HIDDEN), add(f"{memory}.conv_left.weight", WIDTH, 1, 4, 1)
        if right:
            add(f"{memory}.conv_right.weight", WIDTH, 1, right, 1)
        dense(expansion, WIDTH, HIDDEN)
    dense("out_linear1", HIDDEN, 7), dense("out_linear2", 7, outputs)
    return tensors


def logits(tensors, stacks, strides=(1, 1)):
    """Tap by tap. wekws's memory is that of as many frames earlier as it looks ahead."""
    if "global_cmvn.mean" in tensors:
        stacks = (stacks - tensors["global_cmvn.mean"].numpy()) * tensors["global_cmvn.istd"].numpy()
    is_wekws = "backbone.in_linear1.linear.bias" in tensors
    named = {name.partition(".")[2]: values for name, values in tensors.items()}

    def dense(name, x):
        return functional.linear(x, named[f"{name}.linear.weight"], named.get(f"{name}.linear.bias"))

    def at(x, offset):
        places = torch.arange(len(x)) + offset
        return x[places.clamp(0, len(x) - 1)] * ((places >= 0) & (places < len(x)))[:, None]

    x = dense("in_linear2", dense("in_linear1", torch.tensor(stacks, dtype=torch.float32))).relu()
    for block in range(BLOCKS):
        parts = "012" if is_wekws else ("linear", "fsmn_block", "affine")
        projection, memory, expansion = (f"fsmn.{block}.{part}" for part in parts)
        left = named[f"{memory}.conv_left.weight"][:, 0, :, 0].T
        right = named.get(f"{memory}.conv_right.weight", torch.zeros(WIDTH, 1, 0, 1))[:, 0, :, 0].T
        x, lag = dense(projection, x), len(right) * is_wekws
        taps = [(1, 0), *((tap, (place + 1 - len(left)) * strides[0]) for place, tap in enumerate(left))]
        taps += [(tap, (place + 1) * strides[1]) for place, tap in enumerate(right)]
        x = dense(expansion, sum(tap * at(x, offset - lag) for tap, offset in taps)).relu()
    return dense("out_linear2", dense("out_linear1", x)).numpy()


def stacked(features, left, right, skip, pads_end=True):
    padded = np.pad(features, ((left, right * pads_end), (0, 0)), mode="edge")
    starts = range(0, len(padded) - left - right, skip)
    return np.array([padded[start : start + left + 1 + right].ravel() for start in starts], np.float32)


def normalised(stacks):
    return (stacks - 12) * 0.25


def _write_funasr(folder, tensors, settings, skip, strides):
    (folder := Path(folder)).mkdir(exist_ok=True)
    torch.save(tensors, folder / "model.pt")
    frontend = {"fs": RATE, "n_mels": BINS, "lfr_m": 3, "lfr_n": skip}
    settings |= {"encoder_conf": dict(zip(("lstride", "rstride"), strides, strict=True)), "frontend_conf": frontend}
    (folder / "config.yaml").write_text(yaml.dump(settings))
    size = 3 * BINS
    lines = ["<Nnet>", f"<Splice> {size} {size}", "[ 0 ]"]
    for kind, value in (("AddShift", -12), ("Rescale", 0.25)):
        lines += [f"<{kind}> {size} {size}", f"<LearnRateCoef> 0 [ {f'{value} ' * size}]"]
    (folder / "am.mvn").write_text("\n".join([*lines, "</Nnet>\n"]))
    return tensors


def write_spotter(folder, strides=(1, 1)):
    tensors = _write_funasr(folder, state_dict("funasr", 3 * BINS, len(TOKENS)), {"model": "FsmnKWS"}, 2, strides)
    Path(folder, "tokens.txt").write_text("\n".join(TOKENS))
    return tensors


def write_detector(folder, **rules):
    """Its weights call a frame speech if it is loud."""
    tensors = {name: values * 0 for name, values in state_dict("funasr", 3 * BINS, 2, right=0).items()}
    for name, values in tensors.items():
        if name.endswith("linear.weight"):
            values[0, 0] = 1
    tensors["encoder.in_linear1.linear.weight"][0] = 1 / BINS * (torch.arange(3 * BINS) // BINS == 1)
    tensors["encoder.out_linear2.linear.weight"][0, 0], tensors["encoder.out_linear2.linear.bias"][0] = -50, 5
    return _write_funasr(folder, tensors, {"model": "FsmnVADStreaming", "model_conf": rules}, 1, (1, 0))


def write_wekws(folder):
    (folder := Path(folder)).mkdir(exist_ok=True)
    tensors = {"global_cmvn.mean": torch.full((4 * BINS,), 12.0), "global_cmvn.istd": torch.full((4 * BINS,), 0.25)}
    tensors |= state_dict("wekws", 4 * BINS, len(TOKENS))
    torch.save(tensors, folder / "avg_30.pt")
    data = {"resample_conf": {"resample_rate": RATE}, "fbank_conf": {"num_mel_bins": BINS, "dither": 1.0}}
    data |= {"context_expansion": True, "context_expansion_conf": {"left": 2, "right": 1}, "frame_skip": 3}
    model = {"backbone": {"type": "fsmn", "left_stride": 2}, "cmvn": {"norm_var": True}, "output_dim": len(TOKENS)}
    (folder / "config.yaml").write_text(yaml.dump({"dataset_conf": data, "model": model}))
    (folder / "dict.txt").write_text("sil 0\n<eps> -1\n<blk> 0\n<filler> 1\nlow 2\nmid 3\nhigh 4\n")
    return tensors


def to_onnx(folder, tensors, with_identity=True):
    """In place of the folder's model.pt, with the names and order of FunASR's export."""
    nodes, stored = [], {"pads": np.array([0, 0, 3, 0, 0, 0, 0, 0]), "axis": np.array([1])}

    def add(kind, *inputs, **attributes):
        nodes.append(helper.make_node(kind, inputs, [f"v{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def dense(name, x):
        stored[matrix := f"onnx::MatMul_{len(nodes)}"] = tensors[f"encoder.{name}.linear.weight"].numpy().T
        x = add("MatMul", x, matrix)
        if (bias := f"encoder.{name}.linear.bias") not in tensors:
            return x
        stored[bias] = tensors[bias].numpy()
        return add("Add", bias, x)

    x = add("Relu", dense("in_linear2", dense("in_linear1", "speech")))
    for block in range(BLOCKS):
        x = add("Transpose", add("Unsqueeze", dense(f"fsmn.{block}.linear", x), "axis"), perm=[0, 3, 2, 1])
        stored[name] = tensors[name := f"encoder.fsmn.{block}.fsmn_block.conv_left.weight"].numpy()
        memory = add("Conv", add("Pad", x, "pads"), name, group=WIDTH)
        x = add("Transpose", add("Add", x, memory) if with_identity else memory, perm=[0, 3, 2, 1])
        x = add("Relu", dense(f"fsmn.{block}.affine", add("Squeeze", x, "axis")))
    x = add("Softmax", dense("out_linear2", dense("out_linear1", x)), axis=-1)
    outputs = len(tensors["encoder.out_linear2.linear.bias"])
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, "frames", size])]
        for name, size in (("speech", 3 * BINS), (x, outputs))
    ]
    initialisers = [numpy_helper.from_array(values, name) for name, values in stored.items()]
    graph = helper.make_graph(nodes, "fsmn", *ends, initialisers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=7)
    onnx.save(model, Path(folder, "model.onnx"))
    Path(folder, "model.pt").unlink()


def noise_between(spans, seconds, rate=RATE):
    samples, times = np.zeros(int(seconds * rate), np.float32), np.arange(int(seconds * rate)) / rate
    for start, end in spans:
        within = (times >= start) & (times < end)
        samples[within] = np.random.default_rng(0).uniform(-0.5, 0.5, within.sum())
    return samples


def spoken(words, random, rate=RATE, tones=TONES):
    parts = []
    for word in words:
        times = np.arange(int(random.uniform(0.12, 0.2) * rate)) / rate
        parts += [np.zeros(rate // 12), 0.3 * np.sin(2 * np.pi * tones[word] * times)]
    samples = np.concatenate([*parts, np.zeros(rate // 12)])
    return (samples + random.normal(0, 0.002, len(samples))).astype(np.float32)


def write_recordings(folder, count=24, seed=0, tones=TONES):
    (folder := Path(folder)).mkdir(exist_ok=True)
    random, texts = np.random.default_rng(seed), {}
    for number in range(count):
        texts[key := f"u{number:02}"] = random.choice(list(tones), 2).tolist()
        soundfile.write(folder / f"{key}.wav", spoken(texts[key], random, tones=tones), RATE)
    (folder / "wav.scp").write_text("".join(f"{key} {folder}/{key}.wav\n" for key in texts))
    (folder / "text").write_text("".join(f"{key} {' '.join(words)}\n" for key, words in texts.items()))
    return texts
