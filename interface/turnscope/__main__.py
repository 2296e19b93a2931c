from turnscope.cli import main

main(prog_name="turnscope")
