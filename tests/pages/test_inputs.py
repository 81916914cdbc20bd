import io
import struct
from pathlib import Path

import numpy as np
import pypdfium2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from netwright import NetwrightError
from netwright.pages.input.paths import Input, find_inputs, with_distinct_stems
from netwright.pages.input.scans import scans

PIXELS = np.kron(np.random.default_rng(0).integers(0, 2, (6, 9)), np.full((16, 16), 255)).astype(np.uint8)
IMAGE = Image.fromarray(PIXELS)


def saved(kind, image=IMAGE, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def turned_by_exif():
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved("JPEG", IMAGE.rotate(90, expand=True), exif=exif, quality=95)


def transparent():
    return saved("TIFF", Image.merge("LA", [Image.new("L", IMAGE.size), Image.fromarray(~PIXELS)]))


def giant_pdf():
    pdf, buffer = pypdfium2.PdfDocument.new(), io.BytesIO()
    pdf.new_page(50_000, 50_000)
    pdf.save(buffer)
    return buffer.getvalue()


FILES = {
    "one bit": saved("TIFF", IMAGE.convert("1"), compression="group4"),
    "16 bits": saved("PNG", Image.fromarray(PIXELS.astype(np.uint16) * 257)),
    "palette": saved("PNG", IMAGE.convert("P")),
    "cmyk": saved("JPEG", IMAGE.convert("CMYK"), quality=95),
    "jpeg 2000": saved("JPEG2000"),
    "transparent": transparent(),
    "exif": turned_by_exif(),
    "pdf": saved("PDF", IMAGE.convert("1"), resolution=150),
}


@pytest.mark.parametrize("kind", FILES)
def test_every_kind_of_file_gives_the_same_page_whatever_its_name(kind, tmp_path):
    (tmp_path / "a page.PNG").write_bytes(FILES[kind])
    (scan,) = scans(tmp_path / "a page.PNG")
    assert np.abs(np.atleast_3d(scan.pixels).astype(int) - PIXELS[..., None]).max() <= 8


@pytest.mark.parametrize(("kind", "options"), [("TIFF", {"dpi": (200, 200)}), ("PDF", {"resolution": 200})])
def test_pages_come_in_order_with_their_resolution(kind, options, tmp_path):
    further = [IMAGE.resize((300, 200)), IMAGE.resize((50, 60))]
    (tmp_path / "book").write_bytes(saved(kind, save_all=True, append_images=further, **options))
    found = [(scan.number, scan.pages, scan.pixels.shape, scan.dpi) for scan in scans(tmp_path / "book")]
    assert found == [(1, 3, (96, 144), 200), (2, 3, (200, 300), 200), (3, 3, (60, 50), 200)]


def test_a_pdf_scan_in_layers_is_not_read_at_their_low_resolution(tmp_path):
    with pypdfium2.PdfDocument.new() as pdf:
        page = pdf.new_page(144, 96)
        for _ in range(2):
            layer = pypdfium2.PdfImage.new(pdf)
            layer.load_jpeg(io.BytesIO(saved("JPEG")), inline=True)
            layer.set_matrix(pypdfium2.PdfMatrix().scale(144, 96))
            page.insert_obj(layer)
        page.gen_content()
        pdf.save(tmp_path / "layers.pdf")
    assert [scan.dpi for scan in scans(tmp_path / "layers.pdf")] == [300]


def test_a_fax_has_tall_pixels(tmp_path):
    IMAGE.save(tmp_path / "fax.tif", dpi=(204, 98))
    assert next(scans(tmp_path / "fax.tif")).stretch == pytest.approx(204 / 98)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"some notes", "not an image"),
        (b"%PDF-1.4 and no more", "damaged PDF"),
        (b"P4 20000 20000 ", "300,000,000 pixels"),
        (giant_pdf(), "300,000,000 pixels"),
        (saved("JPEG").replace(struct.pack(">HH", 96, 144), struct.pack(">HH", 17000, 17000)), "too few bytes"),
        (b"<html></html>", "neither PAGE nor ALTO"),
        (b'<PcGts><Page imageFilename="gone.png"/></PcGts>', "'gone.png' was not found"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_bad_file_is_named_with_its_fault(data, message, tmp_path):
    (tmp_path / "bad").write_bytes(data)
    with pytest.raises(NetwrightError, match=f"bad.*{message}"):
        list(scans(tmp_path / "bad"))


@given(st.sampled_from(sorted(FILES)), st.floats(0, 1), st.binary(max_size=4), st.booleans())
def test_damage_gives_a_page_or_a_finding(tmp_path, kind, place, patch, is_cut):
    data, at = FILES[kind], int(place * len(FILES[kind]))
    (tmp_path / "file").write_bytes(data[:at] + patch + (b"" if is_cut else data[at + len(patch) :]))
    try:
        assert all(scan.pixels.size for scan in scans(tmp_path / "file"))
    except NetwrightError as problem:
        assert problem.findings[0].path and problem.findings[0].advice


def test_lines_of_page_xml_come_in_its_reading_order(tmp_path):
    IMAGE.save(tmp_path / "scan.png")
    (tmp_path / "scan.xml").write_text(
        """<PcGts><Page imageFilename="scan.png" imageWidth="72" imageHeight="48">
        <ReadingOrder><OrderedGroup>
          <RegionRefIndexed index="10" regionRef="a"/><RegionRefIndexed index="9" regionRef="b"/>
        </OrderedGroup></ReadingOrder>
        <TextRegion id="a"><TextLine><Coords points="1,1 30,1 30,9 1,9"/></TextLine><TextLine id="x"/></TextRegion>
        <TextRegion id="b"><TextLine><Coords points="1,20 30,29"/></TextLine></TextRegion></Page></PcGts>""",
        encoding="utf-8-sig",
    )
    (scan,) = scans(tmp_path / "scan.xml")
    assert [[line[2].tolist() for line in region] for region in scan.regions] == [[[60, 58]], [[60, 18]]]
    assert [finding.position for finding in scan.findings] == ['TextLine 2 "x"']


def test_folders_are_walked_in_natural_order_without_results_or_loops(tmp_path):
    for name in ("p10.PNG", "p2.png", "p2.overlay.png", "notes.txt", ".hidden.png", "sub/a.b.pdf", "out/p2.pdf"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    found = find_inputs([tmp_path, tmp_path / "p2.png"], [tmp_path / "out"], [])
    assert [each.stem.as_posix() for each in found] == ["p2", "p10", "sub/a.b"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("a.png b.png", "a b"),
        ("a.png A.jpg", "a.png A.jpg"),
        ("x/a.png y/a.png b.png", "x/a y/a b"),
        ("a.png a.page.png", "a.png a.page.png"),
        ("a.tif a.p0002.png", "a.tif a.p0002.png"),
    ],
)
def test_results_never_share_a_name(names, expected):
    inputs = [Input(Path(name), Path(Path(name).stem)) for name in names.split()]
    assert [each.stem.as_posix() for each in with_distinct_stems(inputs, [".xml", ".page.xml"])] == expected.split()


@pytest.mark.parametrize(
    ("key", "value", "shape", "dpi"),
    [("/CropBox", [0, 18, 72, 36], (150, 600), 600), ("/UserUnit", 2, (300, 600), 300)],
)
def test_a_scan_in_a_pdf_keeps_its_pixels_under_a_crop_or_a_unit(tmp_path, key, value, shape, dpi):
    pikepdf = pytest.importorskip("pikepdf")
    Image.new("L", (600, 300), 200).save(tmp_path / "a.pdf", resolution=600)
    with pikepdf.open(tmp_path / "a.pdf") as pdf:
        pdf.pages[0].obj[key] = value
        pdf.save(tmp_path / "b.pdf")
    (scan,) = scans(tmp_path / "b.pdf")
    assert (scan.pixels.shape, scan.dpi) == (shape, dpi)
