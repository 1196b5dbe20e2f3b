"""Templates read the context, and can do nothing else."""

import pytest

from tinsmith.errors import Invalid
from tinsmith.workflows import templates

CONTEXT = {
    "rows": [{"name": "b", "n": 2, "ok": True}, {"name": "a", "n": 5, "ok": False}],
    "page": {"items": [1, None]},
    "typed": "{{ 7 * 7 }} <b>",
    "many": list(range(3000)),
    "long": '"' * 100_000,
}


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{ typed }}", "{{ 7 * 7 }} <b>"),
        ("{{ page.items }} {{ rows[0].ok }}", "[1,null] true"),
        ("{{ rows | sort(attribute='name') | map(attribute='name') | join(', ') }}", "a, b"),
        ("{{ rows | selectattr('n', '>', 2) | length }} {{ rows | sum(attribute='n') * 2 + 1 }}", "1 15"),
        ("{% for row in rows if row.ok %}{{ loop.index }}/{{ loop.length }}{% endfor %}", "1/1"),
        ("{% for key, value in page | items %}{{ key | upper }}{% endfor %}", "ITEMS"),
        ("{{ absent | default('none') }}{% if absent.deeper %}!{% endif %} {{ many[:2] }}", "none [0,1]"),
        ("{{ 'yes' if rows[1].name in ['a', 'c'] else 'no' }}{{ '!' if absent }}", "yes"),
        ("{{ page | tojson(indent=1000000000) | length < 100 }}", "true"),
    ],
)
def test_rendering(template, text):
    assert templates.render(template, CONTEXT) == text


@pytest.mark.parametrize(
    "template",
    [
        "{{ typed.upper() }}",
        "{{ typed.__class__ }}",
        "{{ range(10) }}",
        "{{ 9 ** 9 }}",
        "{{ typed | attr('format') }}",
        "{{ typed | center(1000000000) }}",
        "{{ [long, long] }}",
        "{% set x = long %}",
        "{% include 'tools.js' %}",
        "{% macro again() %}{% endmacro %}",
        "{{ " + "(" * 500 + "1" + ")" * 500 + " }}",
    ],
    ids=lambda template: template[:30],
)
def test_what_could_run_code_is_refused_when_written(template):
    with pytest.raises(Invalid):
        templates.check(template)


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{{ absent }}", "undefined"),
        ("{{ rows | map(attribute='nme') | list }}", "no field 'nme'"),
        ("{{ typed['__class__'] }}", "no field"),
        ("{{ typed.upper }}", "no field"),
        ("{{ self }}", ""),
        ("{{ 'x' * 10000000000 }}", "takes numbers"),
        ("{{ '%1000000000d' % 1 }}", "takes numbers"),
        ("{{ rows | map('attr', 'clear') | list }}", "No filter"),
        ("{{ many | join(long) }}", "too much"),
        ("{{ long" + " | tojson" * 40 + " }}", "too much"),
        ("{% for a in many %}" * 3 + "{% endfor %}" * 3, "too much"),
        ("{% for a in many %}{{ long }}{% endfor %}", "over 1,000,000 characters"),
    ],
    ids=lambda text: text[:30],
)
def test_what_cannot_be_rendered_fails_clearly(template, words, monkeypatch):
    monkeypatch.setattr(templates, "CPU_SECONDS", 0.2)
    with pytest.raises(Invalid, match=words or None):
        templates.render(template, CONTEXT)


def test_a_condition_may_ask_for_a_missing_field_but_not_compare_it():
    assert templates.evaluate("not absent and rows | length == 2", CONTEXT) is True
    with pytest.raises(Invalid, match="'absent' is undefined"):
        templates.evaluate("absent > 0", CONTEXT)
