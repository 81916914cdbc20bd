"""Reads all of a net's data once: every size against the net, and every value and label."""

import zlib
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from netwright.diagnostics.faults import MAX_PLACES
from netwright.diagnostics.findings import Finding, NetwrightError, Place, counted, error, warning
from netwright.formats.caffe.data.source import Block, Source, gathered
from netwright.formats.caffe.layer import Sizes
from netwright.graph.sizes import describe
from netwright.graph.windows import ChannelNorm
from netwright.vision.indices import index_faults
from netwright.vision.network import Network, Shapes, channels_last_advice, first_error, misfit


@dataclass(frozen=True)
class Validation:
    """`fingerprint` changes with the samples' values, and `layout` with their sizes and what a crop left out."""

    findings: list[Finding]
    fingerprint: str
    layout: list[int]


@dataclass
class _Scan:
    """Of one data layer. A run is samples of one size: where it ends, its sizes by top, and where it begins."""

    source: Source
    ends: list[int] = field(default_factory=list)
    sizes: list[tuple[Sizes, ...]] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    faults: list[Finding] = field(default_factory=list)
    unlabelled: list[Finding] = field(default_factory=list)
    labelled: set[str] = field(default_factory=set)
    checksum: int = 0
    layout: int = 0


def validate_data(network: Network, threads: int | None) -> Validation:
    seen = [_read(network, source, threads) for source in network.feed.sources]
    seen = [scan for scan in seen if scan.ends or scan.faults]
    findings = [*network.feed.faults, *network.first.notes.findings]
    for scan in seen:
        findings += [*gathered(scan.faults), *_unlabelled(network, scan)]
    seen = [scan for scan in seen if scan.ends]
    findings += [*_pairing(seen), *_misfits(network, seen), *_doubts(network, seen)]
    checksums = (f"{counted(scan.ends[-1], 'sample')} with the checksum {scan.checksum:08x}" for scan in seen)
    layout = [scan.layout for scan in seen]
    return Validation(list(dict.fromkeys(findings)), ", ".join(checksums) or "not in files", layout)


def _read(network: Network, source: Source, threads: int | None) -> _Scan:
    seen, known = _Scan(source), dict[tuple[Sizes, ...], tuple[Sizes, ...]]()
    for block in source.scan(threads):
        if not isinstance(block, Block):
            seen.faults += [block] * (len(seen.faults) < MAX_PLACES)
            continue
        sizes, place = tuple(values.shape[1:] for values in block.rows), block.place(0)
        end = (seen.ends[-1] if seen.ends else 0) + len(block.rows[0])
        has_same_sizes = seen.sizes[-1:] == [sizes]
        if has_same_sizes and (seen.places[-1].path == place.path or len(seen.ends) > MAX_PLACES):
            seen.ends[-1] = end
        else:
            seen.ends.append(end)
            seen.sizes.append(known.setdefault(sizes, sizes))
            seen.places.append(place)
        for values in block.rows:
            seen.checksum = zlib.crc32(np.ascontiguousarray(values).data, seen.checksum)
        seen.layout = zlib.crc32(repr((end, sizes, block.uncropped_checksum)).encode(), seen.layout)
        if len(seen.faults) < MAX_PLACES:
            _check_values(network, block, seen)
    return seen


def _check_values(network: Network, block: Block, seen: _Scan) -> None:
    rows = dict(zip(seen.source.tops, block.rows, strict=True))
    for top, values in list(rows.items()):
        if not (finite := np.isfinite(values)).all():
            row, *within = map(int, np.unravel_index(finite.argmin(), values.shape))
            place, at = block.place(row), f" at {within}" if within else ""
            message = f'"{top}" has a value that is NaN or infinite: {values[(row, *within)]}{at}'
            seen.faults.append(error(place.path, place.position, message, "Mend or remove the sample."))
            del rows[top]
    for top, use in network.indices.of_inputs:
        if top not in rows:
            continue
        for fault in index_faults(use, rows[top]):
            place = block.place(fault.row)
            seen.faults.append(error(place.path, place.position, f"{fault.message}: {fault.value:g}", fault.advice))
        counts = (rows[top] != use.ignored).reshape(len(rows[top]), -1).any(1)
        seen.labelled.update([top] * bool(counts.any()))
        if not counts.all() and rows[top][0].size > 1 and len(seen.unlabelled) < MAX_PLACES:
            place, message = block.place(int(counts.argmin())), f'every label in "{top}" is the ignore_label'
            seen.unlabelled.append(warning(place.path, place.position, message, "Nothing is learnt from that sample."))


def _unlabelled(network: Network, seen: _Scan) -> list[Finding]:
    unlabelled_tops = set(seen.source.tops) - seen.labelled
    uses = [(top, use) for top, use in network.indices.of_inputs if top in unlabelled_tops]
    advice = "Check the labels and ignore_label: as it is, there is nothing to learn or to judge."
    return [
        use.layer.finding("error", f'ignores every label in "{top}" in the {network.state} phase', advice)
        for top, use in uses
        if use.ignored is not None and not seen.faults
    ] or gathered(seen.unlabelled)


def _pairing(seen: list[_Scan]) -> Iterator[Finding]:
    for scan in seen[1:]:
        first, source = seen[0].source, scan.source
        if source.batch_size != first.batch_size:
            if any(len(set(other.sizes)) > 1 for other in seen):
                message = "has another batch_size than the first data layer, while samples differ in size"
                yield source.definition.finding("error", message, "Give all data layers the same batch_size.")
        elif len(source) != len(first) or source.is_shuffled != first.is_shuffled:
            fault = "is shuffled differently" if len(source) == len(first) else f"has {counted(len(source), 'sample')}"
            message = f"{fault} beside the {len(first):,} of {first.definition.title}, so the two do not stay in step"
            yield source.definition.finding("warning", message, "If they belong together, give both the same.")


def _samples(seen: list[_Scan]) -> Iterator[tuple[dict[str, Sizes], Place]]:
    """The shapes of a batch of each run, with the layers side by side."""
    ends = sorted({end for scan in seen for end in scan.ends})
    for start in [0, *ends][:-1]:
        runs = [(scan, bisect_right(scan.ends, start % scan.ends[-1])) for scan in seen]
        shapes = {
            top: (scan.source.batch_size, *sizes)
            for scan, run in runs
            for top, sizes in zip(scan.source.tops, scan.sizes[run], strict=True)
        }
        yield shapes, runs[0][0].places[runs[0][1]]


def _misfits(network: Network, seen: list[_Scan]) -> list[Finding]:
    verdicts: dict[tuple[Sizes, ...], Finding | None] = {}
    faults: list[Finding] = []
    advice: dict[str | None, str] = {}
    for shapes, place in _samples(seen):
        if (key := tuple(shapes.values())) not in verdicts:
            verdicts[key] = _verdict(network, shapes)
            if len(verdicts) == 2 and (alone := _verdict(network, _single(network.feed.first_shapes))):
                remedy = "Samples of different sizes run apart, so no layer may count on the batch's size."
                faults.append(replace(alone, advice=remedy))
        if (verdict := verdicts[key]) and len(faults) < MAX_PLACES:
            fault = misfit(verdict, place, shapes)
            faults.append(replace(fault, advice=advice.setdefault(verdict.position, fault.advice)))
    return gathered(faults)


def _single(shapes: Shapes) -> Shapes:
    return {top: (1, *shape[1:]) for top, shape in shapes.items()}


def _verdict(network: Network, shapes: Shapes) -> Finding | None:
    for top, shape in shapes.items():
        if len(shape) != len(first := network.first.inputs[top]):
            layer = next(source.definition for source in network.feed.sources if top in source.tops)
            message = f'gave "{top}" as {describe(first)} at first'
            return layer.finding("error", message, "Give every sample the same number of axes.")
    try:
        network.form(shapes)
    except NetwrightError as problem:
        return first_error(problem)
    return None


def _doubts(network: Network, seen: list[_Scan]) -> Iterator[Finding]:
    for scan in seen[:1]:
        if advice := channels_last_advice(network.feed.first_shapes):
            shape = describe(next(iter(network.feed.first_shapes.values())))
            message = f"gives a batch of {shape}, with more channels than columns"
            yield warning(scan.places[0].path, None, message, advice)
        nodes = network.first.graph.nodes
        normalises = any(isinstance(node.op, ChannelNorm) and len(node.inputs) == 1 for node in nodes)
        if normalises and scan.source.batch_size > 1 and len(set(scan.sizes)) > 1:
            message = "mixes sizes in a batch, so batch normalisation sees the samples of each size on their own"
            yield scan.source.definition.finding("note", message, "For few, small samples, use global statistics.")
