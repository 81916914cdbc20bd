import os
import pickle
import shutil
import subprocess
import sys
import zipfile
from collections import OrderedDict
from pathlib import Path

import fsmn_toy
import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import netwright
from netwright.cli.main import run
from netwright.formats.fsmn.stacking import Stacking, StackingStream
from netwright.formats.fsmn.state_dict import read_state_dict

FEATURES = np.random.default_rng(0).normal(12, 4, (23, fsmn_toy.BINS)).astype(np.float32)
in_one_folder = settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def errors(path):
    return " ".join(f"{finding} {finding.advice}" for finding in netwright.check(path) if finding.severity == "error")


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [2, 4])
def test_tensors_come_back_as_torch_saved_them(zipped, protocol):
    whole = torch.randn(4, 6)
    tensors = OrderedDict(whole=whole, view=whole[1:, ::2].T, half=whole.half(), brain=whole.bfloat16())
    tensors |= {"count": torch.tensor(3), "parameter": torch.nn.Parameter(whole.double()), "none": torch.zeros(0)}
    saved = {"epoch": 3, "best": np.float64(0.5), "optimizer": {0: {"step": whole}}, "state_dict": tensors}
    torch.save(saved, "m.pt", pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    state = read_state_dict(Path("m.pt"))
    assert state.wrapper == "state_dict" and list(state.tensors) == list(tensors)
    for name, values in tensors.items():
        np.testing.assert_array_equal(state.tensors[name], values.detach().double().numpy())


class _MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize("zipped", [True, False])
def test_opening_runs_no_code(zipped):
    tensors = fsmn_toy.write_spotter("m")
    torch.save({**tensors, "note": _MakesAFolder()}, "m/model.pt", _use_new_zipfile_serialization=zipped)
    assert "holds more than tensors" in errors("m") and "mkdir" in errors("m")
    Path("m/model.pt").write_bytes(pickle.dumps(_MakesAFolder()))
    assert "is not a file that torch.save wrote" in errors("m")
    assert not Path("made").exists()


@pytest.mark.parametrize("form", ["zip", "pickle", "old", "onnx", "settings"])
@in_one_folder
@given(data=st.data())
def test_a_spoilt_file_gives_a_finding_and_no_crash(form, data):
    tensors, path = fsmn_toy.write_detector("m"), Path("m/config.yaml" if form == "settings" else "m/model.pt")
    if form == "old":
        torch.save(tensors, path, _use_new_zipfile_serialization=False)
    if form == "onnx":
        fsmn_toy.to_onnx("m", tensors)
        path = path.with_suffix(".onnx")

    def spoilt(content):
        at = data.draw(st.integers(0, len(content) - 1))
        rest = data.draw(st.sampled_from([b"", content[at + 1 :]]))
        return content[:at] + data.draw(st.binary(min_size=1, max_size=1)) + rest

    if form == "pickle":
        with zipfile.ZipFile(path) as archive:
            entries = {name: archive.read(name) for name in archive.namelist()}
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in entries.items():
                archive.writestr(name, spoilt(content) if name.endswith(".pkl") else content)
    else:
        path.write_bytes(spoilt(path.read_bytes()))
    assert all(finding.path and finding.advice for finding in netwright.check("m"))


@given(
    st.builds(Stacking, st.integers(0, 4), st.integers(0, 4), st.integers(1, 7), st.booleans()),
    st.lists(st.integers(0, len(FEATURES)), max_size=6),
    st.integers(1, len(FEATURES)),
)
def test_frames_stack_alike_whole_and_in_chunks(stacking, cuts, length):
    features, stream = FEATURES[:length], StackingStream(stacking, fsmn_toy.BINS)
    expected = fsmn_toy.stacked(features, stacking.left, stacking.right, stacking.skip, stacking.pads_end)
    chunks = [stream.push(chunk) for chunk in np.split(features, sorted(cuts))]
    for found in (stacking.apply(features), np.concatenate([*chunks, stream.finish()])):
        assert found.tolist() == expected.tolist()


@pytest.mark.parametrize("toolkit", ["funasr", "wekws"])
def test_a_model_computes_what_its_toolkit_does_in_every_engine(toolkit):
    if toolkit == "funasr":
        stacks = fsmn_toy.normalised(fsmn_toy.stacked(FEATURES, 1, 1, 2))
        expected = fsmn_toy.logits(fsmn_toy.write_spotter("m", (2, 3)), stacks, (2, 3))
    else:
        expected = fsmn_toy.logits(fsmn_toy.write_wekws("m"), fsmn_toy.stacked(FEATURES, 2, 1, 3, pads_end=False))
    assert netwright.check("m") == [] and run(["show", "m"]) == 0
    model = netwright.load("m")
    stream, padded = model.stream(), torch.tensor(np.pad(FEATURES, ((0, 5), (0, 0))))[None]
    found = [
        model.log_likelihoods(FEATURES),
        np.concatenate([*map(stream.push, np.array_split(FEATURES, 9)), stream.finish()]),
        model.to_torch()(padded, frames=[len(FEATURES)])[0, : len(expected)].detach(),
    ]
    for options in ([], ["--size", "23x8"]):
        assert run(["export", "m", "-o", "out.onnx", *options]) == 0
        found.append(onnxruntime.InferenceSession("out.onnx").run(None, {"features": FEATURES[None]})[0][0])
    for values in found:
        np.testing.assert_allclose(values, expected, atol=1e-4)
    assert model.tokens[2:] == tuple(fsmn_toy.TONES)


def test_an_onnx_file_is_opened_only_if_it_computes_funasrs_fsmn():
    tensors = fsmn_toy.state_dict("funasr", 3 * fsmn_toy.BINS, 2, right=0)
    fsmn_toy.write_detector("m"), fsmn_toy.to_onnx("m", tensors)
    expected = fsmn_toy.logits(tensors, fsmn_toy.normalised(fsmn_toy.stacked(FEATURES, 1, 1, 1)))
    np.testing.assert_allclose(netwright.load("m/model.onnx").log_likelihoods(FEATURES), expected, atol=1e-4)
    fsmn_toy.write_detector("m"), fsmn_toy.to_onnx("m", tensors, with_identity=False)
    assert "does not compute what FunASR's FSMN does" in errors("m")


def test_a_trainers_folder_opens_and_its_settings_can_rule_out_normalisation():
    fsmn_toy.write_spotter("m")
    Path("m/model.pt").rename("m/model.pt.avg10"), Path("m/am.mvn").unlink()
    shutil.copy("m/model.pt.avg10", "m/model.pt.~1~")
    edit("m/config.yaml", "fs: 8000", "fs: 8000\n  cmvn_file: null")
    assert not errors("m")


def test_modelscopes_list_of_files_is_followed():
    fsmn_toy.write_spotter("m")
    expected = netwright.load("m").log_likelihoods(FEATURES)
    Path("m/funasr").mkdir()
    for old, new in (("model.pt", "base.pt"), ("am.mvn", "am.mvn.dim80"), ("tokens.txt", "tokens_5.txt")):
        Path("m", old).rename(f"m/funasr/{new}")
    Path("m/configuration.json").write_text('{"file_path_metas": {"init_param": "funasr/base.pt"}}')
    assert netwright.check("m") == []
    np.testing.assert_array_equal(netwright.load("m").log_likelihoods(FEATURES), expected)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda: Path("m/config.yaml").unlink(), "has no config.yaml beside it"),
        (lambda: Path("m/am.mvn").unlink(), "has no am.mvn beside it"),
        (lambda: Path("m/model.pt").write_text("version https://git-lfs.github.com/spec/v1"), "git lfs pull"),
        (lambda: edit("m/config.yaml", "lstride: 1", "lorder: 20"), "has an lorder of 20"),
        (
            lambda: (
                Path("private").touch(),
                edit("m/config.yaml", "model:", "tokenizer_conf: {seg_dict: private}\nmodel:"),
            ),
            "lies outside its folder",
        ),
        (lambda: edit("m/config.yaml", "lfr_m: 3", "lfr_m: 5"), "stacks 5 frames of 8 features"),
        (lambda: edit("m/config.yaml", "lfr_n: 2", "lfr_n: often"), "frontend_conf.lfr_n: has an impossible value"),
        (lambda: edit("m/config.yaml", "fs: 8000", "fs: [8000"), "line"),
        (lambda: edit("m/tokens.txt", "\nhigh", ""), "lists 4 tokens, but the model has 5 outputs"),
        (lambda: torch.save({"tcn.weight": torch.ones(2)}, "m/model.pt"), "is not an FSMN model"),
        (lambda: torch.save(fsmn_toy.state_dict("wekws", 24, 5), "m/model.pt"), "has the layers of wekws"),
        (
            lambda: torch.save(torch.load("m/model.pt") | {"classifier.linear.bias": torch.ones(2)}, "m/model.pt"),
            "classifier.linear.bias: is a tensor of a layer that is not supported",
        ),
    ],
)
def test_a_mistake_is_named(spoil, said):
    fsmn_toy.write_spotter("m"), spoil()
    assert said in errors("m")


def test_checking_and_running_need_no_torch():
    fsmn_toy.write_spotter("m"), fsmn_toy.write_detector("v"), fsmn_toy.write_recordings("data", 2)
    calls = "n.check(['m', 'data']), n.speech.decode('m', 'data'), n.speech.segment('v', 'data')"
    subprocess.run(
        [sys.executable, "-c", f"import sys, netwright as n; {calls}; assert 'torch' not in sys.modules"], check=True
    )
