"""The rules that keep a result from being silently wrong. Each has one owner.

| Rule | Owner |
| --- | --- |
| Nothing given is ignored | `rules.given` |
| Nothing declared is dropped | `rules.declared` |
| A guess needs evidence | `rules.evidence` |
| A result is checked | `rules.plausibility` |
| A figure needs evidence | `assessment.verdict` |
| Inputs report themselves | `rules.opened` |
| Results look alike | `rules.result` |
"""
