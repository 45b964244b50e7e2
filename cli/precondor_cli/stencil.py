"""`precondor stencil`."""

import typer

from precondor_cli import stencil_fields, stencil_speed

app = typer.Typer(help="Simulate a phase field, fit it to observations, and model its speed.", no_args_is_help=True)
for command in (stencil_fields.simulate, stencil_fields.assimilate, stencil_speed.model, stencil_speed.tune):
    app.command()(command)
