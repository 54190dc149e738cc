# The critic's rate, horizon and regularisers.
#
#   isv-agent sweep sweeps/learner.yaml bars.csv --out runs/learner --trials 64
#
# or, with a W&B account (costs and other settings go in the --config file named by ISV_AGENT_CONFIG):
#
#   wandb sweep sweeps/learner.yaml
#   ISV_AGENT_DATA=bars.csv ISV_AGENT_CONFIG=costs.yaml wandb agent --count 64 SWEEP_ID
name: learner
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
  - --out=runs/learner-trials
  - ${args}
parameters:
  isv.critic_lr: {distribution: log_uniform_values, min: 0.0005, max: 0.02}
  isv.gamma: {distribution: uniform, min: 0.7, max: 0.99}
  isv.weight_decay: {distribution: log_uniform_values, min: 0.01, max: 1.0}
  isv.input_sparsity: {distribution: log_uniform_values, min: 0.01, max: 1.0}
