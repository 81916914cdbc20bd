"""How Kaldi updates each tensor of each kind of component."""

from dataclasses import dataclass

from netwright.diagnostics.findings import failure
from netwright.formats.kaldi.components import FSMN_KINDS, LSTM_KINDS, Component

KALDI_RATE = 0.008
_LARGEST_SETTING = 1e6  # beyond it, the update's own factors overflow a float


@dataclass(frozen=True)
class Rule:
    """`rate` multiplies the learning rate in the step, and `penalty` does so in the l1 and l2 penalties.

    Penalties that are not `per_frame` leave out the minibatch's size, and l1. Limits of 0 are off.
    """

    rate: float
    momentum: bool = True
    penalty: float = 0.0
    per_frame: bool = True
    max_norm: float = 0.0
    velocity_limit: float = 0.0
    unit_sum: bool = False


def rule_of(component: Component, tensor: str) -> Rule:
    is_bias = tensor.endswith(("bias", "peephole"))
    rate = component["BiasLearnRateCoef" if is_bias and component.kind not in FSMN_KINDS else "LearnRateCoef"]
    match component.kind:
        case "AffineTransform" if not is_bias:
            return Rule(rate, penalty=rate, max_norm=component["MaxNorm"])
        case "LinearTransform":
            return Rule(rate, penalty=1.0)
        case "ConvolutionalComponent":
            return Rule(rate, momentum=False, max_norm=0.0 if is_bias else component["MaxNorm"])
        case "ParametricRelu":
            return Rule(component[f"{tensor.title()}LearnRateCoef"])
        case "AddShift" | "Rescale" | "FramePoolingComponent":
            return Rule(rate, momentum=False, unit_sum=component["Normalize"])
        case "Rbm" | "KlHmm":
            return Rule(0.0)
        case kind if kind in LSTM_KINDS:
            return Rule(rate, velocity_limit=component["GradClip"])
        case kind if kind in FSMN_KINDS and not is_bias:
            is_filter = tensor in ("left", "right")
            return Rule(rate, momentum=not is_filter, penalty=0.0 if is_filter else rate, per_frame=False)
    return Rule(rate)


@dataclass(frozen=True)
class Update:
    """The settings that all tensors share."""

    rate: float = KALDI_RATE
    momentum: float = 0.0
    l1: float = 0.0
    l2: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.momentum < 1:
            raise failure(None, None, f"--momentum is {self.momentum:g}", "Give at least 0, and less than 1.")
        for name, value in (("the learning rate", self.rate), ("--l1-penalty", self.l1), ("--l2-penalty", self.l2)):
            if not 0 <= value <= _LARGEST_SETTING:
                raise failure(None, None, f"{name} is {value:g}", "Give a small number that is not negative.")
