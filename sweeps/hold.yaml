# The hold floor, the cooldown and reward shaping: how readily the agent sits still.
#
#   isv-agent sweep sweeps/hold.yaml bars.csv --out runs/hold --trials 64
#
# or, with a W&B account (costs and other settings go in the --config file named by ISV_AGENT_CONFIG):
#
#   wandb sweep sweeps/hold.yaml
#   ISV_AGENT_DATA=bars.csv ISV_AGENT_CONFIG=costs.yaml wandb agent --count 64 SWEEP_ID
name: hold
project: isv-agent
program: isv-agent
method: bayes
metric:
  name: objective
  goal: maximize
command:
  - ${env}
  - isv-agent
  - train
  - --train.trial=true
  - --out=runs/hold-trials
  - ${args}
parameters:
  isv.hold_floor_gain: {distribution: log_uniform_values, min: 0.005, max: 2.0}
  isv.hold_floor_steepness: {distribution: log_uniform_values, min: 2.0, max: 50.0}
  isv.hold_floor_threshold: {distribution: uniform, min: 0.6, max: 1.0}
  isv.cooldown_streak: {distribution: int_uniform, min: 3, max: 24}
  isv.cooldown_bars: {values: [0, 2, 4, 8, 16, 32]}
  isv.shaping_scale: {distribution: log_uniform_values, min: 0.002, max: 0.5}
  isv.shaping_target: {distribution: log_uniform_values, min: 0.002, max: 0.5}
