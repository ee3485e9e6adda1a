"""`python -m jegal.settings.reference > docs/settings.md`."""

import json

from jegal.settings.resolve import PRESETS, resolve_settings

_INTRODUCTION = """\
# Settings

Settings come from `--preset NAME`, then from `--config FILE`, and then from each `--set KEY=VALUE`.
A later value overrides an earlier one, and `null` clears a setting. An unknown key is an error that
names the nearest one. A file for `--config` looks like this:

```yaml
# mine.yaml
loss: {beta: 0.3, temperature: 0.1}
training: {epochs: 40}
```

| Preset | What it is |
|---|---|
| `keypoints` | The default, which is the full-size model on keypoints. |
| `paper` | The model as the paper describes it, on the [released](released.md) RGB backbone. |
| `small` | A small model that trains on a laptop's CPU. It knows only English. |

In the tables below, an empty cell means that the preset has the same value as `keypoints`.

<!-- `python -m jegal.settings.reference` writes this page. -->
"""


def reference() -> str:
    presets = [resolve_settings(name) for name in PRESETS]
    lines = [_INTRODUCTION]
    for section, default in presets[0]:
        lines += [
            f"## {section}\n",
            f"| Setting | {' | '.join(PRESETS)} | Meaning |",
            "|---" * 5 + "|",
        ]
        for name, field in type(default).model_fields.items():
            first, *others = (getattr(getattr(preset, section), name) for preset in presets)
            cells = [_cell(first), *("" if value == first else _cell(value) for value in others)]
            meaning = " ".join(str(field.description).split())
            lines.append(f"| `{section}.{name}` | {' | '.join(cells)} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


def _cell(value: object) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


if __name__ == "__main__":
    print(reference(), end="")
