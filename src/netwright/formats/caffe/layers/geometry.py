"""The several ways in which a prototxt gives a window's sizes."""

from netwright.formats.caffe.layer import MANY, Layer, Sizes

_FIELDS = {"kernel": "kernel_size", "stride": "stride", "pad": "pad", "dilation": "dilation"}


def is_given(layer: Layer, block: str, what: str) -> bool:
    return any(described.name.startswith(what) for described, _ in getattr(layer.message, block).ListFields())


def per_axis(layer: Layer, block: str, what: str, count: int) -> Sizes:
    """`what` is kernel, stride, pad or dilation, and `count` the number of spatial axes."""
    settings, name = getattr(layer.message, block), _FIELDS[what]
    forms = [list(getattr(settings, name))]
    if what != "dilation":
        forms.append(list(getattr(settings, f"{what}_shape").dim))
        if settings.HasField(f"{what}_h") or settings.HasField(f"{what}_w"):
            forms.append([getattr(settings, f"{what}_h"), getattr(settings, f"{what}_w")])
    given = [form for form in forms if form]
    if len(given) > 1 or (what == "kernel" and not given):
        message = f"gives its {what} in two ways" if given else "has no kernel size"
        raise layer.failure(message, f"Give either {name}, or {what}_h and {what}_w.", block)
    least = int(what != "pad")
    values = given[0] if given else [least]
    if len(values) not in (1, count):
        message = f"has {len(values)} values of {name} for the {count} spatial axes of {layer.named(0)}"
        raise layer.failure(message, "Give one for all, or one for each; and check the shape of the data.", block, name)
    if not all(least <= value <= MANY for value in values):
        message = f"has a {what} of {', '.join(map(str, values))}"
        raise layer.failure(message, f"Give {least} to {MANY:,} for every axis.", block, name)
    return tuple(values) * (count // len(values))
