"""A run whose file names and texts are markup."""

from html.parser import HTMLParser

from toy import TINY_SPEC, write_lines

from netwright import ocr

MARKUP = "<img src=x onerror=alert(1)><script>&amp;\"'"
TAGS = {"html", "head", "body", "meta", "title", "style", "h1", "h2", "p", "div", "span", "dl", "dt", "dd", "i"}
TAGS |= {"figure", "figcaption", "svg", "path", "text", "polyline", "table", "tbody", "tr", "th", "td"}
TAGS |= {"img", "ins", "del"}


def hostile_report(folder, **options):
    lines, held_out = write_lines(folder / f"a{MARKUP}", 60), write_lines(folder / f"b{MARKUP}", 6, seed=1)
    (held_out / "0000.gt.txt").write_text("<b>&lt;")
    (lines / "0001.gt.txt").write_text("<b>&lt;")
    output = folder / f"{MARKUP}.traineddata"
    result = ocr.train(lines, output, eval_data=held_out, spec=TINY_SPEC, epochs=8, batch_size=8, **options)
    return result.run_dir / "report.html"


def require_only_text(html):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(html)
    assert {tag for tag, _ in tags} <= TAGS
    assert not any(name.startswith("on") or name == "href" for _, attributes in tags for name in attributes)
    assert {attributes["src"][:22] for _, attributes in tags if "src" in attributes} == {"data:image/png;base64,"}
    assert sum(tag == "svg" for tag, _ in tags) == 4
    for words in (f"{MARKUP}.traineddata", f"b{MARKUP}/0000", "<b>&lt;", "Confusions", "Network", "Settings"):
        assert words in "".join(texts)
