PRAGMA application_id = 1414679634;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE cases (
    suite INTEGER NOT NULL,
    position INTEGER NOT NULL,
    plan TEXT NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (suite, position)
);
INSERT INTO "cases" VALUES(0,0,'{"name":"red-c2db4df4","repeats":{"agent":[0]},"hash":"c67662d294154edd"}','{"input":"red","location":"trialrun.yaml:6"}');
INSERT INTO "cases" VALUES(0,1,'{"name":"pink-132653eb","repeats":{"agent":[0]},"hash":"acca221b3cdefe5b"}','{"input":"pink","location":"trialrun.yaml:6"}');
CREATE TABLE digests (suite INTEGER PRIMARY KEY, digest TEXT NOT NULL);
INSERT INTO "digests" VALUES(0,'{"verdict":"pass","headline":"Passed: all 2 trials met every check.","summary":{"cases":2,"trials":2,"passed":2,"failed":0,"errored":0,"skipped":0,"pass_rate":1.0,"cost_usd":null,"pass_hat_k":{"1":1.0},"pass_at_k":{"1":1.0},"latency_ms":1.4378715022758115,"evidence":{"live":2},"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"pass_rate_interval":[0.17165030495123523,1.0],"extra_trials":0,"flaky_cases":[],"pass_hat_k_interval":{"1":[0.17165030495123523,1.0]}},"gates":[{"name":"passRateMin","variant":"agent","status":"pass","actual":1.0,"threshold":0.8,"reason":"","details":{}}],"variants":[{"name":"agent","summary":{"cases":2,"trials":2,"passed":2,"failed":0,"errored":0,"skipped":0,"pass_rate":1.0,"cost_usd":null,"pass_hat_k":{"1":1.0},"pass_at_k":{"1":1.0},"latency_ms":1.4378715022758115,"evidence":{"live":2},"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"pass_rate_interval":[0.17165030495123523,1.0],"extra_trials":0,"flaky_cases":[],"pass_hat_k_interval":{"1":[0.17165030495123523,1.0]}},"splits":{},"figures":[["pass rate","100% (95% interval 17.2% to 100%)","quiet"]],"comparison":null,"comparison_figures":[],"cost":{"edges":[],"counts":[],"unknown":2,"median":null,"p95":null},"latency":{"edges":[0.6024880021868739,0.7069109396979911,0.8113338772091083,0.9157568147202255,1.0201797522313427,1.12460268974246,1.2290256272535771,1.3334485647646943,1.4378715022758115,1.5422944397869287,1.646717377298046,1.751140314809163,1.8555632523202803,1.9599861898313975,2.0644091273425147,2.168832064853632,2.273255002364749],"counts":[1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1],"unknown":0,"median":1.4378715022758115,"p95":2.273255002364749}}],"scorers":{"regex":{"count":2,"passed":2,"failed":0,"errored":0,"mean":1.0,"pass_rate_interval":[0.17165030495123523,1.0]}},"tags":[],"splits":[],"sealed_trials":0}');
CREATE TABLE grid (
    suite INTEGER NOT NULL,
    start INTEGER NOT NULL,
    position INTEGER NOT NULL,
    urgency INTEGER NOT NULL,
    statuses TEXT NOT NULL,
    trials TEXT NOT NULL,
    PRIMARY KEY (suite, start)
) WITHOUT ROWID;
INSERT INTO "grid" VALUES(0,0,0,2,'pass','[1]');
INSERT INTO "grid" VALUES(0,1,1,2,'pass','[2]');
CREATE TABLE records (name TEXT PRIMARY KEY, record TEXT NOT NULL);
INSERT INTO "records" VALUES('provenance','{"suites":[["colours","cf1a6c4dde672dc7ecf39910ab1d1d16f8af63dc7a1d0871ea4f24992c1cc307"]],"files":{"trialrun.yaml":"17ccd29ccebffb39c5c29d047e83683f0876c55fe2434baee5200f6b234556ce","agent.py":"0cc1c5bedc7ecee408b0a38dfc6ca253b0ddd936358120d66240727d6bce5765"},"searched":[],"others":{}}');
INSERT INTO "records" VALUES('terms','[{"info":{"name":"colours","variants":["agent"],"mode":"live","path":"trialrun.yaml","sources":["trialrun.yaml","agent.py"],"config_hash":"sha256:488b4cc3bfcebb81d60ee33b35e883526532b8a2cc58a91003191c5a3029a415","baseline":"trialrun.baseline.json","unpaired_pass_rate":1.0,"cases_in_suite":6,"variants_in_suite":1},"cases":[[{"name":"red-c2db4df4","repeats":{"agent":[0]},"hash":"c67662d294154edd"},{"agent":0}],[{"name":"green-16fd9bef","repeats":{"agent":[0]},"hash":"a082f330ff4da23d"},{"agent":0}],[{"name":"sky-blue-ff54f863","repeats":{"agent":[0]},"hash":"b4c8939643a35810"},{"agent":0}],[{"name":"pink-132653eb","repeats":{"agent":[0]},"hash":"acca221b3cdefe5b"},{"agent":0}],[{"name":"grey-628b0526","repeats":{"agent":[0]},"hash":"485c5967b8e8ceb3"},{"agent":0}],[{"name":"teal-eccc8bdd","repeats":{"agent":[0]},"hash":"2bfb21864fbf2e5f"},{"agent":0}]],"blanks":[{"case":"","variant":"agent","repeat":0,"status":"error","evidence":"live","scores":[{"scorer":"regex","status":"error","value":null,"threshold":0.5,"reason":"not scored, because the agent did not finish"}],"error":{"kind":"timeout","message":"the run was stopped before this trial finished"},"ran":false,"completed":false}],"gate":["allOf",[["passRateMin",0.8]]],"baseline":null,"unselected":[],"seal":null,"cost_warning_usd":null}]');
INSERT INTO "records" VALUES('suites','[[0,[0,3]]]');
CREATE TABLE run (header TEXT NOT NULL);
INSERT INTO "run" VALUES('{"id":"20261225-172536-6e9ba9","started_at":"2026-12-25T17:25:36.994Z","version":"0.1.0","selection":{"shard":[2,2]},"finished_at":"2026-12-25T17:25:37.005Z","duration_s":0.011003,"settings":{"paths":["trialrun.yaml"],"fixed_repeats":true}}');
CREATE TABLE suites (suite INTEGER PRIMARY KEY, info TEXT NOT NULL, result TEXT);
INSERT INTO "suites" VALUES(0,'{"name":"colours","variants":["agent"],"mode":"live","path":"trialrun.yaml","sources":["trialrun.yaml","agent.py"],"config_hash":"sha256:488b4cc3bfcebb81d60ee33b35e883526532b8a2cc58a91003191c5a3029a415","baseline":"trialrun.baseline.json","unpaired_pass_rate":1.0,"selection":"--shard 2/2","cases_in_suite":6,"variants_in_suite":1}','{"gates":[{"name":"passRateMin","variant":"agent","status":"pass","actual":1.0,"threshold":0.8,"reason":"","details":{}}],"comparisons":[]}');
CREATE TABLE trials (
    id INTEGER PRIMARY KEY,
    suite INTEGER NOT NULL,
    position INTEGER NOT NULL,
    status TEXT NOT NULL,
    outcome TEXT NOT NULL,
    transcript TEXT NOT NULL
);
INSERT INTO "trials" VALUES(1,0,0,'pass','{"case":"red-c2db4df4","variant":"agent","repeat":0,"status":"pass","evidence":"live","scores":[{"scorer":"regex","status":"pass","value":1.0,"threshold":0.5}],"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"latency_ms":0.6024880021868739}','{"output":"RED","messages":[{"role":"user","content":"red"},{"role":"assistant","content":"RED"}],"tool_calls":[],"usage":null,"cost_usd":null,"latency_ms":0.6024880021868739,"metadata":{},"structured":null,"stop_reason":null,"tools_visible":false,"offered_tools":null,"wrapped_tools":[],"turns":[{"output":"RED","spend":{"latency_ms":0.6024880021868739}}],"doubtful":[],"artifacts":[]}');
INSERT INTO "trials" VALUES(2,0,1,'pass','{"case":"pink-132653eb","variant":"agent","repeat":0,"status":"pass","evidence":"live","scores":[{"scorer":"regex","status":"pass","value":1.0,"threshold":0.5}],"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"latency_ms":2.273255002364749}','{"output":"PINK","messages":[{"role":"user","content":"pink"},{"role":"assistant","content":"PINK"}],"tool_calls":[],"usage":null,"cost_usd":null,"latency_ms":2.273255002364749,"metadata":{},"structured":null,"stop_reason":null,"tools_visible":false,"offered_tools":null,"wrapped_tools":[],"turns":[{"output":"PINK","spend":{"latency_ms":2.273255002364749}}],"doubtful":[],"artifacts":[]}');
COMMIT;
