# Each prompt is a shell command. With no rules to read, it crashes in step 2.
if [ "$PINBENCH_STEP" = 2 ] && [ ! -e .guide ] && [ ! -e PROJECT_RULES.md ]; then exit 3; fi
sh -c "$(cat)"
echo Finished.
echo '{"cost_usd": 0.25, "input_tokens": 40, "output_tokens": 2, "turns": 3}'
