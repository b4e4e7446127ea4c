"""`--help` lists commands and options under headings, and the server's defaults are written once."""

import dataclasses
import re
import subprocess
import sys

import pytest

from vicinal.cli import build_command
from vicinal.support.settings import Settings

ROOT = build_command()


def command_paths(command=ROOT, path=()):
    yield path
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from command_paths(subcommand, (*path, name))


def find_command(path):
    command = ROOT
    for name in path:
        command = command.commands[name]
    return command


@pytest.fixture
def help_sections(capsys):
    def read(*path):
        """Return the first word of each entry in a command's help, by the entry's heading."""
        command = find_command(path)
        command.main(["--help"], prog_name="vicinal", standalone_mode=False)
        text = capsys.readouterr().out
        assert "..." not in text.partition("\n")[2] or not hasattr(command, "commands"), "A summary is cut off."
        sections = re.findall(r"(?m)^(\w[\w ]*):\n((?:  .*\n)+)", text)
        return {heading: re.findall(r"(?m)^  (?:-\w, )?(\S+)", body) for heading, body in sections}

    return read


def test_the_commands_are_listed_by_topic(help_sections):
    sections = help_sections()
    assert sections.pop("Options") == ["--version", "--help"]
    assert sections["Predicting"] == ["predict", "neighbors", "explain"]
    assert "Commands" not in sections
    assert sorted(name for names in sections.values() for name in names) == sorted(ROOT.commands)


def test_the_options_of_train_are_listed_by_topic(help_sections):
    sections = help_sections("train")
    assert sections["Validation"] == ["--validation", "--group-column", "--time-column"]
    assert "--separator" in sections["Reading the file"]
    assert "--server" in sections["Connection"]


@pytest.mark.parametrize("path", list(command_paths())[1:], ids=" ".join)
def test_every_option_has_a_heading_and_a_description(help_sections, path):
    parameters = find_command(path).params
    options = [parameter for parameter in parameters if parameter.param_type_name == "option"]
    sections = help_sections(*path)
    assert sections.get("Other options", sections.get("Options")) == ["--help"]
    listed = [entry for entries in sections.values() for entry in entries]
    assert all(listed.count(option.opts[0]) == 1 for option in options)
    assert all(re.match(r"[A-Z].*\.", parameter.help) for parameter in parameters)


@pytest.mark.parametrize("path", list(command_paths())[1:], ids=" ".join)
def test_every_option_that_takes_a_value_names_it(path):
    options = [parameter for parameter in find_command(path).params if parameter.param_type_name == "option"]
    assert [option.name for option in options if not option.is_flag and not option.metavar] == []


def test_one_note_stands_for_all_the_environment_variables(capsys):
    find_command(["serve"]).main(["--help"], prog_name="vicinal", standalone_mode=False)
    assert re.findall(r"VICINAL_\w+", capsys.readouterr().out) == ["VICINAL_HOST"]


def test_serve_has_an_option_for_each_setting_with_its_default():
    defaults = dataclasses.asdict(Settings())
    del defaults["needs_keys"]
    assert {option.name: option.default for option in find_command(["serve"]).params} == defaults


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "vicinal", "train", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pyarrow", "grpc", "rich.console", "vicinal_server"}
