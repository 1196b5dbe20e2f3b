import pytest
from hypothesis import given
from hypothesis import strategies as st

from tinsmith.errors import Invalid
from tinsmith.library.statements import Script
from tinsmith.saving.merging import merged

CASES = {
    "a function is replaced where it stands, with its comment and contract": (
        "// Head.\n\n/** Old. */\nexport function f() { return 1 }\nf.description = 'Old.'\n\n"
        "export const  g = 2\n",
        "export function f() { return 2; }",
        "// Head.\n\nexport function f() { return 2; }\n\nexport const  g = 2\n",
    ),
    "a helper that only it used goes with it": (
        'import a from "node:a";\n\nconst h = () => a;\n\nexport const f = () => h();\n',
        "export const f = () => 1;",
        "export const f = () => 1;\n",
    ),
    "the same helper is shared": (
        "const h = 'x'\nexport const g = () => h\n",
        'const h = "x";\nexport const f = () => h;',
        "const h = 'x'\nexport const g = () => h\n\nexport const f = () => h;\n",
    ),
    "another helper of that name gets a new one": (
        "const h = 1;\nexport const g = () => h;\n",
        "const h = 2;\nexport const f = () => [{ h }, (h) => h];",
        "const h = 1;\nexport const g = () => h;\n\nconst h2 = 2;\n\n"
        "export const f = () => [{ h: h2 }, (h) => h];\n",
    ),
    "so does one that differs only by an empty string": (
        "const h = (a) => a.join();\nexport const g = () => h;\n",
        'const h = (a) => a.join("");\nexport const f = () => h;',
        "const h = (a) => a.join();\nexport const g = () => h;\n\n"
        'const h2 = (a) => a.join("");\n\nexport const f = () => h2;\n',
    ),
    "so does one that looks the same, and rests on another": (
        "const n = 1;\nconst h = () => n;\nexport const g = () => h();\n",
        "const n = 2;\nconst h = () => n;\nexport const f = () => h();",
        "const n = 1;\nconst h = () => n;\nexport const g = () => h();\n\n"
        "const n2 = 2;\n\nconst h2 = () => n2;\n\nexport const f = () => h2();\n",
    ),
    "the file's own api is not taken for the global": (
        "const api = 1;\nexport const g = () => api;\n",
        "export const f = () => api.x;",
        "const api = 1;\nexport const g = () => api;\n\nexport const f = () => globalThis.api.x;\n",
    ),
    "imports join the others, once": (
        'import { a } from "node:a";\n\nexport const g = () => a;\n',
        'import { a, b } from "node:a";\nimport { g } from "./tools.js";\n'
        "export const f = () => a + b + g();",
        'import { a } from "node:a";\nimport { b } from "node:a";\n\nexport const g = () => a;\n\n'
        "export const f = () => a + b + g();\n",
    ),
    "a name that a list exports is not exported twice": (
        "function f() {}\nexport { f };\n",
        "export function f() { return 1; }",
        "function f() { return 1; }\nexport { f };\n",
    ),
    "line endings are the file's": (
        "export const g = 1;\r\n",
        "export function f() {\n}",
        "export const g = 1;\r\n\r\nexport function f() {\r\n}\r\n",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_merging(case):
    old, new, expected = CASES[case]
    assert merged(old, Script(new)) == expected


@pytest.mark.parametrize("old", ["export function (", "export const f = () => 1, g = () => 2;"])
def test_a_file_that_cannot_take_the_function_is_refused(old):
    with pytest.raises(Invalid):
        merged(old, Script("export const f = () => 3;"))


@given(st.lists(st.tuples(st.sampled_from("fgh"), st.integers(0, 2)), min_size=1, max_size=6))
def test_after_any_saves_each_tool_has_its_own_last_helper(saves):
    text = ""
    for tool, number in saves:
        text = merged(text, Script(f"const k = {number};\nexport const {tool} = () => k;"))
    script = Script(text)
    assert len(script.declared) == len(script.statements)
    assert script.needed_by(script.tools) == script.declared.keys()
    for tool, number in dict(saves).items():
        [helper] = script.needed_by([tool]) - {tool}
        assert f"const {helper} = {number};" in text
