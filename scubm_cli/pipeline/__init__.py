"""The workflow of every subcommand: archives and typed configs in, archives out. It does not import click."""
