"""Open and close elements of an OpenDSS model in the way that its author does."""

from voltprint.io.network.opendss_circuit import Circuit
from voltprint.io.network.opendss_definition import Definition, line_after
from voltprint.io.network.opendss_files import Patch
from voltprint.io.network.opendss_script import SWITCHING, Script, Setting
from voltprint.io.network.opendss_syntax import Word, is_yes
from voltprint.io.network.user_model import Wording

OPPOSITES = [("open", "close"), ("disable", "enable"), ("no", "yes"), ("false", "true"), ("n", "y"), ("f", "t")]
POSITIONS = ("action", "state", "normal")
"""The properties by which a control holds its switch open."""


class Switches:
    """How a model sets its switches."""

    def __init__(self, script: Script, circuit: Circuit) -> None:
        self.script, self.circuit = script, circuit
        self.controls: dict[str, list[str]] = {}
        for key in script.history:
            if key.partition(".")[0] in SWITCHING:
                switched = script.last(key, "switchedobj") or script.last(key, "monitoredobj")
                self.controls.setdefault(switched.value.lower() if switched else "", []).append(key)
        lines = [key for key in script.history if key.startswith("line.")]
        opens = [s for key in lines if (s := script.last(key, "open")) and len(s.step.statement.parameters) <= 3]
        self.last_open = max(opens, key=lambda setting: setting.step.order, default=None)
        self.disabled = [key for key in lines if _disables(script.last(key, "enabled", "enable", "disable"))]

    def move(self, element: Definition, closed: bool) -> tuple[Wording, list[Patch]]:
        """Change an element's state. The patches are those that are not in its own definition."""
        states = ("open", "closed") if closed else ("closed", "open")
        if closed:
            patches = [patch for key in self.controls.get(element.key, []) for patch in self._steer(key, closed)]
            is_disabled = self._close(element)
        else:
            is_disabled, patches = self._open(element)
        words = ("no", "yes") if closed else ("yes", "no")
        return Wording("enabled", *words) if is_disabled else Wording("state", *states), patches

    def _close(self, element: Definition) -> bool:
        for setting in element.history:
            later = (s for s in element.history if s.name == "close" and s.step.order > setting.step.order)
            if setting.name == "open" and not any(s.value == setting.value for s in later):
                _flip(element, setting, True)
        states = element.word("states")
        if states and not any(item.number for item in states.items):
            for item in states.items:
                element.replace(element.sources["states"][-1].setting.step, item, "1")
        source = element.source("enabled")
        if source and _disables(source.setting):
            self._enable(element, True)
            return True
        return False

    def _open(self, element: Definition) -> tuple[bool, list[Patch]]:
        script, key = self.script, element.key
        for control in self.controls.get(key, []):
            lock = script.last(control, "lock")
            if control.startswith("swtcontrol.") and not (lock and is_yes(lock.value)):
                return False, self._steer(control, False)
        last = script.last(key, "open", "close")
        if last and last.name == "close" and len(last.step.statement.parameters) <= 3:
            _flip(element, last, False)
            return False, []
        alike = [other for other in self.disabled if self._is_switch(other) or not self._is_switch(key)]
        if alike and not self.last_open:
            self._enable(element, False)
            return True, []
        after, text = element.history[-1].step, f"Open {element.spelled} 1"
        if self.last_open:
            model, (verb, name, *_) = self.last_open.step, self.last_open.step.statement.parameters
            whole = script.files.text(model.path)
            end = model.statement.parameters[-1].value.end
            text = whole[verb.value.start : name.value.start] + element.spelled + whole[name.value.end : end]
            after = max(after, model, key=lambda step: step.order)
        return False, [line_after(script, after, text)]

    def _is_switch(self, key: str) -> bool:
        return bool(self.circuit.values.get(key, {}).get("switch"))

    def _enable(self, element: Definition, enabled: bool) -> None:
        source = element.source("enabled")
        if source and source.word:
            _flip(element, source.setting, enabled)
        else:
            element.add(f"enabled={'yes' if enabled else 'no'}", "enabled")

    def _steer(self, key: str, closed: bool) -> list[Patch]:
        """Make every position that a control holds say the same."""
        control, word = Definition(self.script, key), "close" if closed else "open"
        given = [name for name in POSITIONS if control.source(name)]
        for name in given:
            setting = control.sources[name][-1].setting
            said = setting.value.strip()
            if said.lower().startswith("c") != closed:
                one = _cased(word if len(said) > 1 else word[0], said)
                control.set(name, " ".join(one for _ in Word(said, 0).items), name)
        if not (given or closed):
            control.add("normal=open state=open", *POSITIONS)
        return control.patches()


def _disables(setting: Setting | None) -> bool:
    return bool(setting and (setting.name == "disable" or (setting.name == "enabled" and not is_yes(setting.value))))


def _flip(element: Definition, setting: Setting, closed: bool) -> None:
    """Turn a command, or the value of ``enabled``, into its opposite."""
    assert setting.written
    word = setting.written.value.inner
    said = word.raw.lower() if setting.name == "enabled" else setting.name
    pair = next((pair for pair in OPPOSITES if said in pair), ("no", "yes"))
    element.replace(setting.step, word, _cased(pair[closed], word.raw))


def _cased(word: str, like: str) -> str:
    return word.upper() if like.isupper() else word.capitalize() if like[0].isupper() else word
