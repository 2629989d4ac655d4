"""The JSON Schemas in docs/schemas, held against what the program reads and writes."""

import json
import re
import subprocess
import tarfile

import jsonschema
import pytest
import yaml
from support import ROOT

SCENARIO, REPORT = (
    json.loads((ROOT / f"docs/schemas/{name}.schema.json").read_text())
    for name in ("scenario", "report")
)
LEAST = {"server": {"engine": None}, "stages": [{"requests": 1}]}


def problems(schema, document):
    jsonschema.Draft7Validator.check_schema(schema)
    errors = jsonschema.Draft7Validator(schema).iter_errors(document)
    return [f"{error.json_path}: {error.message}" for error in errors]


def refusal(llmbench, folder, scenario):
    (folder / "scenario.yaml").write_text(json.dumps(scenario))
    command = [llmbench, "run", "scenario.yaml"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2
    return result.stderr


def test_every_example_is_a_valid_scenario():
    files = sorted(ROOT.glob("scenarios/**/*.yaml"))
    assert files
    for file in files:
        assert problems(SCENARIO, yaml.safe_load(file.read_text())) == [], file


@pytest.mark.parametrize(
    "path",
    [
        "/",
        "server",
        "server/engine",
        "server/ready",
        "api",
        "api/tls",
        "workload",
        "stages",
        "watchdog",
        "goodput",
        "trace",
    ],
)
def test_the_schema_has_the_keys_that_the_program_takes(llmbench, tmp_path, path):
    keys = [key for key in path.split("/") if key]
    stranger = {"zzzzzzzz": 1}
    for key in reversed(keys):
        stranger = {key: [stranger] if key == "stages" else stranger}
    listed = refusal(llmbench, tmp_path, {**LEAST, **stranger}).split("expected ")[1]

    schema = SCENARIO
    for key in keys:
        schema = schema["properties"][key]
        schema = schema.get("items") or schema.get("anyOf", [schema])[-1]
        schema = SCENARIO["definitions"].get(schema.get("$ref", "").split("/")[-1], schema)
    assert set(schema["properties"]) == set(re.findall(r"\w+", listed)) - {"or"}


@pytest.mark.parametrize(
    "change",
    [
        {"server": {}},
        {"server": {"engine": {"tp": 65}}},
        {"server": {"engine": {}, "url": "http://127.0.0.1:1"}},
        {"stages": []},
        {"stages": [{"requests": 1, "arrival": "constant"}]},
        {"stages": [{"duration": "1 fortnight"}]},
        {"workload": {"params": {"stream": False}}},
        {"gates": ["fast"]},
    ],
    ids=str,
)
def test_both_refuse(llmbench, tmp_path, change):
    assert problems(SCENARIO, LEAST) == []
    assert problems(SCENARIO, {**LEAST, **change})
    assert "scenario.yaml:1:" in refusal(llmbench, tmp_path, {**LEAST, **change})


def closed(schema):
    """Readers must allow for new fields, but each that is written should be described."""
    if not isinstance(schema, dict):
        return schema
    extra = {"additionalProperties": False} if "properties" in schema else {}
    return {**{key: closed(value) for key, value in schema.items()}, **extra}


def test_real_reports_have_only_the_fields_that_are_described(llmbench, tmp_path):
    with tarfile.open(ROOT / "tests/product/released/version-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    search = "stages=[{concurrency: {search: [1, 2]}, requests: 2, output_tokens: 2}]"
    for name, scenario, *flags in [
        ("repeated", "concurrency", "--repeat", "2", "--set", search),
        ("leak", "faults/leak-communicators"),
        ("trigger", "faults/penalty-hang"),
    ]:
        command = [llmbench, "run", ROOT / f"scenarios/{scenario}.yaml", "--out", tmp_path / name]
        subprocess.run([*command, *flags], capture_output=True, timeout=120)
        assert (tmp_path / name / "report.json").exists()

    cases = ROOT.glob("tests/postmortem/verdicts/cases/*/*/*/")
    for folder in [*tmp_path.glob("*/"), *cases]:
        command = [llmbench, "analyze", folder, "--format", "json"]
        report = json.loads(subprocess.run(command, capture_output=True, timeout=60).stdout)
        assert problems(closed(REPORT), report) == [], folder
    assert problems(closed(REPORT), {**report, "surprise": 1})
    assert problems(REPORT, {**report, "surprise": 1}) == []
