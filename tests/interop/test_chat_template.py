"""The engine's chat templates against transformers' apply_chat_template.

The reference is the plain class, because AutoTokenizer's replace parts of tokenizer.json.
"""

import json
import shutil

import jinja2
import openai
import pytest
import tokenizer_families as families
from support import serving
from transformers import PreTrainedTokenizerFast

CHATS = [
    [{"role": role, "content": content} for role, content in turns]
    for turns in [
        [("user", "Hi")],
        [("system", "Be brief.\n"), ("user", "\u3000 你好 {{ x }} \"'\\\x1f\n")],
        [("user", "a"), ("assistant", "<think>b</think>\n c 👍"), ("user", "")],
        [("user", "<s></s> <|eot_id|><|im_end|>"), ("user", "Again")],
        [("user", ""), ("assistant", "Yes?"), ("system", "Late."), ("tool", "é 42")],
    ]
]

BRACKETS = r"""
{%- set has_system = messages[0].role == 'system' %}
{%- for turn in (messages[1:] if has_system else messages) %}
  {%- if turn.role != ['user', 'assistant'][loop.index0 % 2] %}
    {{- raise_exception('Turn ' ~ loop.index ~ ' is out of order') }}
  {%- endif %}
  {%- set said = turn.content %}
  {%- if has_system and loop.first %}
    {%- set said = '<<SYS>>\n' + messages[0]['content'] + '\n<</SYS>>\n\n' + said %}
  {%- endif %}
  {%- if turn.role == 'user' %}{{ bos_token }}[INST] {{ said.strip() }} [/INST]
  {%- else %} {{ said | trim }} {{ eos_token }}{% endif %}
{%- endfor %}
"""

HEADERS = r"""{% macro header(role, gap='\n\n') -%}
<|start_header_id|>{{ role }}<|end_header_id|>{{ gap }}
{%- endmacro %}
{# The tools' branch has what is not supported, and is never taken. #}
{% if year is not defined and strftime_now is defined %}
  {% set year = strftime_now("%Y") | length %}
{% endif %}
{{ bos_token + header('system') }}Digits: {{ year }}
{% if tools is not none %}
  {{ tools | dictsort | tojson(sort_keys=true) | safe }}{{ 0.5 ** 2 }}{{ tools.pop() }}
{% endif %}
{% for turn in messages if 'tool_calls' not in turn %}
  {{- header(turn.role) }}
  {%- if turn.role == 'tool' and turn.content is iterable %}{{ turn.content | tojson }}
  {%- else %}{{ turn.content | trim }}{% endif -%}
  <|eot_id|>
{%- endfor %}
{% if add_generation_prompt %}{{ header(role='assistant') }}{% endif %}
"""

CHATML = r"""{% set seen = namespace(system=false) %}
{% for turn in messages | selectattr('role', 'equalto', 'system') %}
  {% set seen.system = true %}
{% endfor %}
{% if tools or not seen.system %}
<|im_start|>system
Help.<|im_end|>
{% endif %}
{% for turn in messages %}
<|im_start|>{{ turn.role }}
{{ turn.content.split('</think>')[-1].lstrip('\n') if not turn.tool_calls }}<|im_end|>
{% endfor %}
{{ "<|im_start|>assistant\n" if add_generation_prompt else "" }}
"""

STYLES = [
    (families.llama2, BRACKETS, "<s>", "</s>"),
    (families.llama2_legacy, BRACKETS, "<s>", "</s>"),
    (families.llama3, HEADERS, "<|begin_of_text|>", "<|eot_id|>"),
    (families.yi, CHATML, "<|startoftext|>", "<|im_end|>"),
    (families.qwen2, CHATML, None, "<|im_end|>"),
]

# Each is printed with `m` as the last message and `t` as its text.
EXPRESSIONS = r"""
1 + 2 * 3 - -4 ~ '' if false else 7 // -2 ~ -7 % 3 ~ 7 % -3 ~ (true + 1)
(0 or '' or none) ~ (1 and 'x') ~ (not t) ~ (not 1 == 2) ~ ('a' if false)
(t < 'b') ~ (2 >= 2) ~ (1 == true) ~ ([1] == (1,)) ~ ({'a': 1, 'b': 2} == {'b': 2, 'a': 1})
('好' in t) ~ ('role' in m) ~ (3 not in [1, 2]) ~ ('' in t) ~ (1 in nothing) ~ (nothing == none)
t[1:] ~ t[:-2] ~ t[::-1] ~ t[-99:99:2] ~ t[3:0:-2] ~ t[2] ~ t[-1] ~ t[99] ~ t | length
messages[::-1] | map(attribute='role') | map('upper') | join(', ') ~ messages.0.role
messages | rejectattr('role', 'in', ['user']) | list | length ~ (messages | first).role
[0, 1, 2, 3] | select('odd') | join ~ [0, 1] | select | join ~ [1, 2] | reject('gt', 1) | join
('yes' if [] | select else 'no') ~ ([] | first) ~ [1, 2] | last ~ [1, 2] | reverse | join
t.split() | join('|') ~ t.split(' ', 1) | join('|') ~ ' a  b c '.split(none, 1) | join('|')
t.strip() ~ t.rstrip('\n\x1f') ~ t.lstrip(' \u3000你') ~ t | trim('H') ~ none | trim
t.replace('i', 'ii') ~ 'aaa' | replace('a', 'b', 2) ~ '-'.join(['a', 'b']) ~ 'ab' * 2
t.startswith(('H', 'A')) ~ t.endswith('i') ~ "it's a TEST".title() ~ 'aB c'.capitalize()
m.role | title ~ m.role | capitalize ~ 'AZ@[' | lower ~ 'az`{'.upper() ~ true | int ~ 3 | string
m.get('role') ~ m.get('x') ~ m.get('x', 1) ~ m.keys() | join ~ m.values() | list | length
m | items | map('first') | join ~ m.x ~ m['x'] ~ t.x ~ none.x ~ dict(a=1).a ~ {1: 'a'}[1]
m.x | default('d') ~ '' | default('d') ~ '' | default('d', true) ~ none | d('d') ~ nothing | d
messages | tojson ~ {'a': [1, none, true, {}], 'b': []} | tojson(indent=2)
range(3) | join ~ range(5, 0, -2) | join ~ range(1, 3) | length
'\t\u00e9\U0001F600\'' "\"" ~ '}} %}' ~ {'a': {'b': 1}}.a.b
bos_token ~ eos_token ~ pad_token ~ sep_token ~ tools ~ documents ~ add_generation_prompt
nothing.x
t + 1
t + nothing
none | length
1 // 0
""".strip().splitlines()

TESTS = "defined undefined none string mapping iterable sequence number integer boolean true false"

STATEMENTS = [
    " a\n  {% if true %}  \n b {% endif %}\n\t{# c #}\n {{ 1 }}\n\n",
    "a \u00a0\n {%- if true -%} \n b \n{%+ endif +%}\n {#- c -#} d {{- 1 -}} e { f }\r\ng\r{",
    "  {% if true %}\n  {% if true %}  {% endif %} {% endif %}\n  {%+ if true %}a{% endif %}",
    "{% set x = 1 %}{% for i in [1, 2] %}{{ x }}{% set x = x + i %}{{ x }}{% endfor %}{{ x }}",
    "{% for c in 'aé好' %}{{ loop.revindex }}{{ loop.revindex0 }}{{ loop.length }}{{ loop.last }}"
    "{{ loop.previtem }}{{ loop.nextitem }}{% for d in c %}{{ loop.index }}{% endfor %}"
    "{% endfor %}",
    "{% for i in range(9) if i is odd %}{% if i == 3 %}{% continue %}{% elif i > 5 %}{% break %}"
    "{% endif %}{{ loop.index }}{% else %}no{% endfor %}"
    "{% for i in nothing %}{% else %}e{% endfor %}",
    "a{% for i in [1] %}{% break %}{% else %}e{% endfor %}",
    "{% for k, v in messages[0].items() %}{{ k }}={{ v }}{% endfor %}"
    "{% set a, b = [1, 2] %}{{ b }}",
    "{% set x %} a{% set y = 1 %} {% endset %}[{{ x }}{{ y }}]"
    "{% generation %}{% set z = 1 %}g{% endgeneration %}{{ z }}",
    "{% macro down(n, by=1) %}{{ n }}{{ top }}{{ i }}{{ down(n - by) if n > 0 }}{% endmacro %}"
    "{% set top = '.' %}{% for i in [3] %}{{ down(i, by=2) }}{% endfor %}",
    "{% set messages = messages[1:] + [{'role': 'x'}] %}{{ messages | join('/', 'role') }}",
    "{% for v in [nothing, none, true, 0, '', [], {}, namespace] %}"
    + "".join(f"{{{{ v is {test} }}}}" for test in TESTS.split())
    + "{% endfor %}",
]


def assert_same_prompts(tokenize, folder, reference, templates=(None,)):
    cases = [(template, chat) for template in templates for chat in CHATS]
    requests = [{"messages": chat} | ({"template": t} if t else {}) for t, chat in cases]
    results = tokenize("chat", folder, requests=requests)
    for (template, chat), result in zip(cases, results, strict=True):
        options = {"chat_template": template, "add_generation_prompt": True}
        try:
            expected = {
                "prompt": reference.apply_chat_template(chat, tokenize=False, **options),
                "ids": reference.apply_chat_template(chat, return_dict=False, **options),
            }
        except (jinja2.UndefinedError, TypeError, ZeroDivisionError):
            assert "rejected" in result, template
            continue
        except jinja2.TemplateError as raised:
            expected = {"rejected": str(raised)}
        assert result == expected, template


def test_smollm_renders_as_in_transformers(tokenize, smollm):
    assert_same_prompts(tokenize, smollm, PreTrainedTokenizerFast.from_pretrained(smollm))


@pytest.mark.parametrize("style", STYLES, ids=lambda style: style[0].__name__)
def test_each_family_renders_as_in_transformers(tokenize, tmp_path, style):
    family, template, bos, eos = style
    families.save(family, tmp_path)
    config = {"chat_template": template, "bos_token": bos, "eos_token": eos}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    assert_same_prompts(tokenize, tmp_path, PreTrainedTokenizerFast.from_pretrained(tmp_path))


def test_each_construct_renders_as_in_transformers(tokenize, smollm):
    start = "{% set m = messages[-1] %}{% set t = m.content %}="
    templates = [start + "{{ " + expression + " }}" for expression in EXPRESSIONS] + STATEMENTS
    reference = PreTrainedTokenizerFast.from_pretrained(smollm)
    assert_same_prompts(tokenize, smollm, reference, templates)


@pytest.mark.parametrize("newer", [False, True])
def test_special_tokens_come_from_the_same_files(tokenize, tmp_path, newer):
    file = json.loads(families.yi().to_str())
    ids = {token["content"]: token["id"] for token in file["added_tokens"]}
    file["added_tokens"] = file["added_tokens"][:3]  # ChatML's are only in the vocabulary
    config = {
        "chat_template": "{{ bos_token }}|{{ eos_token }} |{{ unk_token }}|" + CHATML,
        "bos_token": {"__type": "AddedToken", "content": "<|startoftext|>", "normalized": False},
        "eos_token": "<|endoftext|>",
    }
    if newer:
        entry = {"special": True, "normalized": False, "rstrip": True}
        config["added_tokens_decoder"] = {
            ids[token]: entry | {"content": token} for token in ("<|im_start|>", "<|endoftext|>")
        }
    special = {"eos_token": {"content": "<|im_end|>", "normalized": False}, "unk_token": "<unk>"}
    files = {"tokenizer": file, "tokenizer_config": config, "special_tokens_map": special}
    for name, contents in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(contents))
    assert_same_prompts(tokenize, tmp_path, PreTrainedTokenizerFast.from_pretrained(tmp_path))


def test_the_server_follows_the_template_and_the_tokenizers_end_token(llmbench, smollm, tmp_path):
    for name in ("model.safetensors", "tokenizer.json"):
        (tmp_path / name).symlink_to(smollm / name)
    shutil.copy(smollm / "tokenizer_config.json", tmp_path)
    config = json.loads((smollm / "config.json").read_text()) | {"eos_token_id": 0}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "chat_template.jinja").write_text(
        "{{ raise_exception('Not ' + eos_token) if messages[1] }}" + CHATML
    )
    question = {"role": "user", "content": "What is the capital of France? Answer in one word."}

    with serving([llmbench, "serve", "--model", tmp_path, "--port", "0"]) as url:
        client = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0)
        options = {"model": str(tmp_path), "temperature": 0, "max_tokens": 40}
        reply = client.chat.completions.create(messages=[question], **options).choices[0]
        assert (reply.finish_reason, "Paris" in reply.message.content) == ("stop", True)
        with pytest.raises(openai.BadRequestError) as raised:
            client.chat.completions.create(messages=[question] * 2, **options)
        assert raised.value.body["message"] == "Not <|im_end|>"
