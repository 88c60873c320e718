- id: kimi-review
  name: Kimi review
  description: Review the staged change with kimi-companion, which must be on PATH
  entry: kimi-companion review --staged
  args: [--fail-on, high]
  language: system
  pass_filenames: false
  stages: [pre-commit]
