from speechbuild.cli import app

app(prog_name="speechbuild")
