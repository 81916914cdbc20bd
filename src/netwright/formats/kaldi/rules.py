"""How Kaldi updates each tensor of each kind of component."""

from dataclasses import dataclass

from netwright.formats.kaldi.components import FSMN_KINDS, LSTM_KINDS, Component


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
