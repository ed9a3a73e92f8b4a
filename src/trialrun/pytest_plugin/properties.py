"""The names under which xdist's workers and their controller tell each other of suites."""

SHARED_FOLDER = "trialrun_meeting_place"
RAN = "trialrun"
HELD_BACK = "trialrun_not_run"
