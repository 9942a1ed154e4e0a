"""The interpreter that checks prompts, against Jinja2."""

import json

import jinja2
import pytest

from .reference import compile_template

VARIABLES = {
    "s": " \n héllo, wörld\u3000\x1f",
    "l": [3, 1, 2],
    "d": {"b": 1.0, "A": None, "items": [True, "x"], "big": 2**63},
    "people": [{"name": "b", "age": 2}, {"name": "A", "age": 2}, {"name": "C", "age": 1}],
}

EXPRESSIONS = r"""
    1 + 2 - -4, -7 % 3, 1 ~ 2 ~ none, 1.50, 'a' "b", '\n\t\\\'\u00e9\x41', (l + [4])[-1]
    1 < 2 < 2, 1 <= 1 != 2, 'a' < 'b', 2 >= 3, 2 > 1, d.b == 1, true == 1, l == [3, 1, 2]
    {'a': 1, 'b': 2} == {'b': 2, 'a': 1}, nothing == none, nothing == other, '' == none
    0 or '' or 'c', 1 and [] and fail(), 1 or fail(), not 1 == 2, not nothing and 0
    'a' if l else 'b', 'a' if none, 'a' if 0 else 'b' if 0 else 'c', 1 ~ 2 + 'a' ~ l | length
    'll' in s, 4 not in l, 'A' in d, 1 in d, 'a' in ('a', 'b'), 1 in nothing
    s[4], s[-3:], s[2:7], s[::-1], l[::2], l[5:], l[-9:2], l[2:0:-1], l[3], l[-4], l['a']
    d.b, d['A'], d.c, d.big, d['items'], d.items is defined, none.a, d.get('c'), d.get('c', 1)
    s.strip(), s.lstrip(), s.rstrip(), s.lstrip('\n h'), s.split('l')[1], 'a,b,c'.split(',', 1)[1]
    s.startswith(' '), s.endswith('d'), s.replace('l', 'LL'), d.items() | length
    s | trim, s | length, none | trim, nothing | trim, nothing | length, -1 | string, 'a' | upper
    nothing | default('x'), '' | default('x'), '' | default('x', true), nothing | default
    l | first, l | last, [] | first, l | join, l | join(', '), 'ab' | list, d | list, ['a'] | upper
    d | tojson, d | tojson(indent=2), s | tojson(ensure_ascii=false), 1.0 | tojson
    d | dictsort | map('first') | join, d | items | map('last') | first, nothing | items | list
    people | sort(attribute='name') | tojson, people | sort(attribute='age') | tojson
    people | selectattr('age', 'equalto', 2) | map(attribute='name') | list, not [] | map('trim')
    s is string, d is mapping, d is sequence, 1 is iterable, nothing is iterable, d.big is integer
    1 is true, true is true, 0 is false, true is boolean, true is integer, d.A is not none
    nothing is undefined, not nothing is defined, range(3) | list, range(5, 0, -2) | list
    dict(d, b=2, **{'z': 1}) | tojson, namespace(a=1).a, strftime_now('%Y') | length
"""

STATEMENTS = [
    "  {% if 1 %}\n  a\n  {% endif %}\n\n b {# c #}\n  {# d #}\n  {{ 1 }}\n{ }} %}\n\n",
    "a \n {%- if 1 -%} \n b {{- 1 -}} \n {%+ endif +%}\n c \n  {%+ if 1 %}{% endif %}{#- d -#} e",
    "a\r\nb\r{{ '}}' }}{{ {'a': {'b': 1}}.a.b }}{",
    "{% for n in l %}{% if n == 1 %}a{% elif n == 2 %}b{% else %}c{% endif %}{% endfor %}",
    "{% for n in l if n > 1 %}{{ [loop.index, loop.index0, loop.first, loop.last, loop.length, "
    "loop.revindex, loop.revindex0, loop.previtem, loop.nextitem] }}{% endfor %}",
    "{% for a in l %}{% for b in l[loop.index:] %}{{ b }}{% endfor %};{% endfor %}",
    "{% for n in l %}{% if n == 3 %}{% continue %}{% endif %}{{ n }}{% break %}{% endfor %}",
    "{% for key, value in d.items() %}{{ key }}={{ value }} {% endfor %}{{ key }}",
    "{% set x = 0 %}{% for n in l %}{{ x }}{% set x = n %}{{ x }}{% endfor %}{{ x }}",
    "{% set x = namespace(n=0) %}{% for n in l %}{% set x.n = x.n + n %}{% endfor %}{{ x.n }}",
    "{% set x %}{% set s = 1 %}{{ s }}{% endset %}{{ x + s }}{% set l = 1 %}{{ l }}",
    "{% macro f(a, b=a + 1, c=none) %}{{ [a, b, c, n, late] }}{% endmacro %}{% set late = 1 %}"
    "{% for n in l %}{{ f(n) }}{{ f(0, c=n) }}{% endfor %}",
    "{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{% endmacro %}{{ f(64) }}",
    "{% generation %}a{% endgeneration %}{% if 0 %}{{ 2 ** 3 * 4 | unknown }}{% endif %}",
]


def test_it_renders_as_jinja_does(driver, tmp_path):
    sources = STATEMENTS + [
        "{% for value in [" + line + "] %}{{ value }}|{% endfor %}"
        for line in EXPRESSIONS.strip().splitlines()
    ]
    requests = [{"render": source, "variables": json.dumps(VARIABLES)} for source in sources]
    for source, text in zip(sources, driver.ask_all(tmp_path, requests), strict=True):
        assert text == compile_template(source).render(VARIABLES), source


@pytest.mark.parametrize(
    "expression",
    ["nothing.a", "nothing[0]", "'a' + 1", "'a' + nothing", "none | length", "1 in 'a'", "1 < 'a'"]
    + ["nothing | tojson", "'a'.split('')", "[1][::0]", "nothing()", "range(100001)", "1 % 0"],
)
def test_it_fails_where_jinja_does(expression, driver, tmp_path):
    source = "{{ " + expression + " }}"
    with pytest.raises((jinja2.TemplateError, TypeError, ValueError, ArithmeticError)):
        compile_template(source).render()
    assert "error" in driver.ask(tmp_path, render=source)


DOUBLE = "{% set x.v = x.v + x.v %}"


def repeated(statement, times=100000, start="{% set x = namespace(v='a') %}"):
    return start + "{% for i in range(" + str(times) + ") %}" + statement + "{% endfor %}"


def test_a_search_takes_linear_time(driver, tmp_path):
    # A plain search would take hours over these near matches.
    search = "{{ x.v + 'b' in x.v + x.v }} {{ (x.v + x.v).split(x.v + 'b') | length }}"
    assert driver.ask(tmp_path, render=repeated(DOUBLE, 24) + search) == "False 1"


REFUSED = {
    "filter": ("{{ 'a' | title }}", "does not know the filter 'title'"),
    "argument": ("{{ [] | tojson(sort_keys=true) }}", "does not know the argument 'sort_keys'"),
    "method": ("{{ 'a'.title() }}", "does not know the method 'title'"),
    "operator": ("{{ 1 / 2 }}", "does not know the operator '/'"),
    "token": ("{{ pad_token }}", "does not know the value of 'pad_token'"),
    "escape": (r"{{ '\101' }}", "an escape"),
    "open-block": ("{% if 1 %}", "did not expect 'the end'"),
    "stray-end": ("{% endif %}", "did not expect 'endif'"),
    "open-tag": ("{{ 1", "a tag is not closed"),
    "open-string": ("{{ 'a\\", "a string is not closed"),
    "open-comment": ("{# a", "a comment is not closed"),
    "long-tag": ("{{ a" + ".a" * 1000 + " }}", "within 1024 tokens"),
    "deep-blocks": ("{% if 1 %}" * 100000, "nests too deeply"),
    "recursion": ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nests too deeply"),
    "deep-value": (repeated("{% set x.v = [x.v] %}"), "nests too deeply"),
    "cycle": (repeated("{% set x.v = [x] %}"), "uses a namespace as a part"),
    "inner-macro": (repeated("{% macro f() %}{% endmacro %}"), "in a loop"),
    "long-text": (repeated(DOUBLE), "a text of more than 64 MiB"),
    "long-output": (repeated(DOUBLE, 20) + repeated("{{ x.v }}", start=""), "a text of more"),
    "long-list": (repeated("{% set x.v = x.v | list + x.v | list %}"), "a list of more"),
    "many-characters": (repeated(DOUBLE, 21) + "{{ x.v | first }}", "a list of more"),
    "many-parts": (repeated(DOUBLE, 21) + "{{ x.v.replace('a', '') }}", "a list of more"),
    "deep-json": (
        repeated("{% set x.v = [x.v] if i > 21 else [x.v, x.v] %}", 120)
        + "{{ x.v | tojson(indent=8) }}",
        "too many steps",
    ),
    "long-loop": (repeated("{% for j in range(100000) %}{% endfor %}"), "too many steps"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_it_refuses_the_unknown_and_the_endless(name, driver, tmp_path):
    source, cause = REFUSED[name]
    assert cause in driver.ask(tmp_path, render=source)["error"]
