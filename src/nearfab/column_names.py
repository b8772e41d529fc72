"""What a column's name suggests that it holds."""

import re
from enum import Enum, auto


class NameKind(Enum):
    OTHER = auto()
    ID = auto()
    RECORDING = auto()
    """Of a recording or a person, whose rows belong together."""
    CLOCK = auto()
    """Of a time or a counter."""
    POSSIBLE_CLOCK = auto()
    """Of a time or a counter, but also of a measurement, as `t` is of a temperature."""


_ID = re.compile(
    r"(.*[\W_])?(?i:id|uuid|guid)|.*[a-z](Id|ID)|(?i:id[\W_].*|index|idx|key|#|no\.?|nr\.?|"
    r"(row|record|sample|case|serial)([\W_]*(code[\W_]*)?(id|no\.?|nr\.?|number|name))?)"
)

# The patterns below apply to the result of `_normalise_name`.
_NUMBER = "(id|no|nr|num|number|idx|index|code)"
_RECORDING_WORD = (
    "(recording|rec|session|sess|trial|run|take|subject|subj|user|participant|patient|person|"
    "volunteer|speaker|experiment|repetition|episode|capture|clip|batch|file)"
)
_RECORDING = re.compile(
    rf"(test|id)?{_RECORDING_WORD}({_NUMBER}|name)?|(group|series|segment|exp|rep){_NUMBER}"
)
_TIME_UNIT = "(in)?(s|ms|us|μs|ns|[mun]?secs?|(milli|micro|nano)?seconds?|millis|micros|nanos)"
_TIME_QUALIFIER = (
    "(unix|posix|epoch|utc|gps|local|system|sys|device|host|sensor|sample|log|event|start|end|"
    "elapsed|rel|relative|abs|absolute)"
)
_TIME_WORD = "(time|datetime|date|clock|millis|micros|nanos|epoch|uptime|elapsed|ticks?)"
_CLOCK = re.compile(
    rf".*timestamp.*|{_TIME_QUALIFIER}*{_TIME_WORD}{_TIME_QUALIFIER}*({_TIME_UNIT}|min|h)?|"
    rf"(sample|frame|packet|row|line|seq|sequence|reading|step)({_NUMBER}|counter)|counter|seq|"
    r"ts|t[mun]s|(created|updated|recorded|logged|measured|received|started)(at|on)"
)
_POSSIBLE_CLOCK = re.compile(
    rf"t({_TIME_UNIT})?|ms|us|secs?|(milli|micro|nano)?seconds?|minutes?|hours?|days?|"
    r"frame|packet|sequence|step|timestep|cycle|iter|iteration|(sample|frame|packet|tick)count"
)
_LABEL = re.compile(
    r"(true|actual)?(y|label|lbl|class|cls|target|category|state|status|type|kind|species|variety|"
    r"activity|gesture|action|outcome|result|output|diagnosis|condition|fault|digit|letter|truth|"
    r"quality|grade|rating|"
    rf"groundtruth|(class|target)label)(s|es|name|true|{_NUMBER})?"
)


def _normalise_name(name: str) -> str:
    """Reduce `name` to lower-case letters and digits, without a unit in brackets."""
    name = re.sub(r"[(\[].*?[)\]]", "", name.casefold())
    return re.sub(r"[\W_]", "", name.replace("#", "no"))


def is_ambiguous_recording_name(name: str) -> bool:
    """Whether `name` is that of a recording, but also of a flag or a count, as `run` is."""
    return _normalise_name(name) in ("run", "take", "clip", "batch", "capture", "trial")


def is_id_name(name: str) -> bool:
    return bool(_ID.fullmatch(name))


def is_label_name(name: str) -> bool:
    """Whether `name` is usual for a label column, such as `y`, `category` or `state`."""
    return bool(_LABEL.fullmatch(_normalise_name(name)))


def classify_name(name: str) -> NameKind:
    normalised = _normalise_name(name)
    if _RECORDING.fullmatch(normalised):
        return NameKind.RECORDING
    if _CLOCK.fullmatch(normalised):
        return NameKind.CLOCK
    if is_id_name(name):
        return NameKind.ID
    if _POSSIBLE_CLOCK.fullmatch(normalised):
        return NameKind.POSSIBLE_CLOCK
    return NameKind.OTHER
