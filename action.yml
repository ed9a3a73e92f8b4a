name: trialrun
description: Tests your AI agent, and reports whether this change made it worse.

inputs:
  paths:
    description: Suite files or folders, one a line.
    default: "."
  arguments:
    description: Further arguments for `trialrun test`, one a line.
    default: ""
  extras:
    description: Extras to install, with commas between, such as `mcp,bedrock`.
    default: ""
  working-directory:
    description: Where to run.
    default: "."
  comment:
    description: "`true` posts the summary on the pull request. It needs `pull-requests: write`."
    default: "false"
  token:
    description: The token that posts the comment.
    default: ${{ github.token }}

outputs:
  exit-code:
    description: "0 passed, 1 failed, 2 bad usage, 3 undecided."
    value: ${{ steps.test.outputs.exit-code }}
  reports:
    description: A folder with report.json, junit.xml, summary.md and report.html.
    value: ${{ steps.test.outputs.reports }}

# Inputs reach the scripts as variables, so that no shell ever parses them.
runs:
  using: composite
  steps:
    - name: Install trialrun
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
      run: python -m pip install --quiet "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"

    - name: Test
      id: test
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PATHS: ${{ inputs.paths }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: |
        words=()
        while IFS= read -r word; do
          if [ -n "$word" ]; then words+=("$word"); fi
        done <<< "$PATHS"$'\n'"$ARGUMENTS"
        reports=$(mktemp -d "$RUNNER_TEMP/trialrun.XXXXXX")
        code=0
        # With -P, a trialrun.py or click.py in the repository cannot run in place of the real one.
        python -P -m trialrun test --json "$reports/report.json" --junit "$reports/junit.xml" \
          --markdown "$reports/summary.md" --html "$reports/report.html" "${words[@]}" || code=$?
        if [ ! -s "$reports/summary.md" ]; then
          # No verdict is no pass, and an earlier comment that says "pass" must not be left standing.
          if [ "$code" = 0 ]; then code=3; fi
          printf '## trialrun: ⚠️ not run\n\nIt ended with no verdict (exit %s). See the log.\n' "$code" \
            | tee "$reports/summary.md" >> "$GITHUB_STEP_SUMMARY"
        fi
        printf 'exit-code=%s\nreports=%s\n' "$code" "$reports" >> "$GITHUB_OUTPUT"
        exit "$code"

    - name: Comment
      if: ${{ !cancelled() && inputs.comment == 'true' && github.event.pull_request.number }}
      # A pull request from a fork has no right to comment, which must not change the verdict.
      continue-on-error: true
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        NUMBER: ${{ github.event.pull_request.number }}
        REPORTS: ${{ steps.test.outputs.reports }}
      run: |
        gh pr comment "$NUMBER" --repo "$GITHUB_REPOSITORY" --body-file "$REPORTS/summary.md" \
          --edit-last --create-if-none
