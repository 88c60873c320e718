name: Kimi review
description: Review a pull request with the Kimi Code CLI, and post the review
branding: { icon: eye, color: gray-dark }

inputs:
  api-key:
    description: A key of the API platform. A subscription's login is for personal use only.
    required: true
  model:
    description: The model's name on the platform
    required: true
  base-url:
    description: The platform's endpoint, if it is not Kimi's default
  pull-request:
    description: The pull request's number
    default: ${{ github.event.pull_request.number }}
  focus:
    description: What to look at most
  fail-on:
    description: Fail the step for a finding of at least this severity (low, medium, high or critical)
  max-tokens:
    description: Stop the review at this many tokens
  post:
    description: Post the review, which needs the permission `pull-requests` `write`
    default: "true"
  upload-sarif:
    description: Upload the findings to code scanning, which needs the permission `security-events` `write`
    default: "false"
  github-token:
    description: The token with which the pull request is read and the review is posted
    default: ${{ github.token }}
  packages:
    description: The npm packages of kimi-companion, separated by spaces, if not the release of this action

outputs:
  sarif-file:
    description: The path of the findings as SARIF
    value: ${{ steps.review.outputs.sarif-file }}

# Inputs reach the scripts only as environment variables, so none can become shell code.
runs:
  using: composite
  steps:
    - uses: actions/setup-node@v7
      with:
        node-version: 26
        package-manager-cache: false
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/action/install"'
      env:
        INPUT_PACKAGES: ${{ inputs.packages }}
    - id: review
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/review"'
      env:
        KIMI_MODEL_API_KEY: ${{ inputs.api-key }}
        KIMI_MODEL_NAME: ${{ inputs.model }}
        GH_TOKEN: ${{ inputs.github-token }}
        INPUT_BASE_URL: ${{ inputs.base-url }}
        INPUT_PULL_REQUEST: ${{ inputs.pull-request }}
        INPUT_FOCUS: ${{ inputs.focus }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_MAX_TOKENS: ${{ inputs.max-tokens }}
        INPUT_POST: ${{ inputs.post }}
    - if: ${{ !cancelled() && inputs.upload-sarif == 'true' && steps.review.outputs.sarif-file != '' }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.review.outputs.sarif-file }}
        category: kimi-companion
        ref: refs/pull/${{ inputs.pull-request }}/head
        sha: ${{ steps.review.outputs.head-commit }}
        token: ${{ inputs.github-token }}
