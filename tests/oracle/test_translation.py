"""The sample's own vocabulary, text and BLEU."""

import shutil

import pytest
from nmt_toy import TEXTS, VOCABULARIES, lines_of, shuffle_vocabulary, write_lines, write_random_model

import netwright
from netwright.formats.nmt.record import Steps
from netwright.formats.nmt.vocabulary import PUBLISHED_MD5, read_merges, read_vocabulary
from netwright.translation.preparation import Preparer


@pytest.fixture
def data(shared_data):
    return shared_data / "translation"


@pytest.fixture
def deen(data, tmp_path):
    write_random_model(tmp_path, units=4, words=(36_548, 36_548), spread=0.1)
    for name in (*VOCABULARIES, *TEXTS):
        shutil.copyfile(data / "deen" / name, tmp_path / name)
    return tmp_path


def test_bleu_is_that_of_the_samples_writer(data):
    result = netwright.translation.score(data / "bleu_check/deen_output", data / "bleu_check/deen_ref_bpe")
    assert f"{result.bleu:g}" == "22.5847"


def test_the_published_vocabulary_is_known(deen):
    assert bytes(read_vocabulary(deen / VOCABULARIES[0])[0]) == (deen / VOCABULARIES[0]).read_bytes()
    said = [str(finding) for finding in netwright.check(deen) if "taken for" not in finding.message]
    assert len(said) == 1 and PUBLISHED_MD5 in said[0]
    shuffle_vocabulary(deen / VOCABULARIES[0])
    assert any("mdfaijul" in each.advice and each.severity == "warning" for each in netwright.check(deen))


def test_real_text_that_does_not_fit(data, deen):
    findings = netwright.check([deen, data / "bleu_check/deen_ref_bpe"])
    assert any("other merges: 703 of its 75,120 tokens" in each.message for each in findings)
    findings = netwright.check([deen, data / "newstest2015/newstest2015.de"])
    assert any(each.severity == "error" and "not tokenised and is not BPE-split" in each.message for each in findings)


def test_preparation_agrees_with_moses_and_subword_nmt(data, tmp_path):
    preparer = Preparer.of(Steps(("de", "en"), bpe=True), 0, read_merges(data / "deen/bpe.32000"))
    raw, expected = lines_of(data / "newstest2015/newstest2015.de")[:500], lines_of(data / "deen" / TEXTS[0])
    same = sum(" ".join(preparer.tokens(line)) == own for line, own in zip(raw, expected, strict=False))
    assert same >= 495


def test_multi30k_is_learnt(data, tmp_path):
    texts = [data / f"multi30k/tok/train.lc.norm.tok.{ending}" for ending in ("de", "en")]
    for ending in ("de", "en"):
        write_lines(tmp_path / ending, lines_of(data / f"multi30k/tok/val.lc.norm.tok.{ending}")[:64])
    options = {"units": 64, "vocabulary_size": 1000, "epochs": 0.3, "batch_tokens": 1024}
    result = netwright.translation.train(*texts, tmp_path / "de", tmp_path / "en", tmp_path / "m", **options)
    assert result.valid_loss < 3.6 and result.valid_bleu > 3  # an even guess has 6.9, and BLEU is noisy this early
