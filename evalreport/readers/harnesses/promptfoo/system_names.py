"""Names each provider and prompt pair. Names are published, so they omit prompt text, paths and credentials."""

import re
from collections import Counter

from evalreport.readers.common.json_values import to_text
from evalreport.readers.harnesses.promptfoo.model import ProviderPrompt

_STRIPPED_PROMPT = "[prompt stripped]"
_MAX_LABEL_LENGTH = 40
_PROMPT_TEXT_OR_PATH = re.compile(r"[{\n/\\]|: |\.[A-Za-z]\w{0,5}(?::|$)")
_URL_USERINFO_OR_QUERY = re.compile(r"(?<=://)[^/@\s]*@|\?\S*=.*")


def build_system_names(systems: dict[int, ProviderPrompt]) -> dict[int, str]:
    """Return a unique name for each promptIdx: the provider, followed by the prompt if the provider ran several."""
    providers = {
        index: _URL_USERINFO_OR_QUERY.sub("", system.provider or "provider") for index, system in systems.items()
    }
    prompts = {index: (system.id, system.label) for index, system in systems.items()}
    distinct_prompts = list(dict.fromkeys(prompts.values()))

    names = {}
    for index, provider in providers.items():
        provider_prompts = {prompts[other] for other in systems if providers[other] == provider}
        if len(provider_prompts) == 1:
            names[index] = provider
        else:
            label = _get_explicit_label(systems[index]) or f"prompt {distinct_prompts.index(prompts[index]) + 1}"
            names[index] = f"{provider}, {label}"

    # The same provider can be listed twice with different settings.
    name_counts = Counter(names.values())
    return {index: name if name_counts[name] == 1 else f"{name} (column {index + 1})" for index, name in names.items()}


def _get_explicit_label(system: ProviderPrompt) -> str | None:
    """Return the prompt's label if the user wrote it. The default label is the prompt's text, its path or both."""
    label = system.label
    if not label or system.raw == _STRIPPED_PROMPT:
        return None
    if len(label) > _MAX_LABEL_LENGTH or _PROMPT_TEXT_OR_PATH.search(label):
        return None
    prompt_text = to_text(system.raw)
    # A test can add a prefix and a suffix to the prompt. A single word that occurs in it is probably a coincidence.
    if label == prompt_text.strip() or (" " in label and label in prompt_text):
        return None
    return label
