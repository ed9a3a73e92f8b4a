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
INSERT INTO "digests" VALUES(0,'{"verdict":"pass","headline":"Passed: all 2 trials met every check.","summary":{"cases":2,"trials":2,"passed":2,"failed":0,"errored":0,"skipped":0,"pass_rate":1.0,"cost_usd":null,"pass_hat_k":{"1":1.0},"pass_at_k":{"1":1.0},"latency_ms":0.4973009999957867,"evidence":{"live":2},"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"pass_rate_interval":[0.17165030495123523,1.0],"extra_trials":0,"flaky_cases":[],"pass_hat_k_interval":{"1":[0.17165030495123523,1.0]}},"gates":[{"name":"passRateMin","variant":"agent","status":"pass","actual":1.0,"threshold":0.8,"reason":"","details":{}}],"variants":[{"name":"agent","summary":{"cases":2,"trials":2,"passed":2,"failed":0,"errored":0,"skipped":0,"pass_rate":1.0,"cost_usd":null,"pass_hat_k":{"1":1.0},"pass_at_k":{"1":1.0},"latency_ms":0.4973009999957867,"evidence":{"live":2},"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"pass_rate_interval":[0.17165030495123523,1.0],"extra_trials":0,"flaky_cases":[],"pass_hat_k_interval":{"1":[0.17165030495123523,1.0]}},"splits":{},"figures":[["pass rate","100% (95% interval 17.2% to 100%)","quiet"]],"comparison":null,"comparison_figures":[],"cost":{"edges":[],"counts":[],"unknown":2,"median":null,"p95":null},"latency":{"edges":[0.3977449996455107,0.4101894996892952,0.4226339997330797,0.4350784997768642,0.4475229998206487,0.4599674998644332,0.4724119999082177,0.4848564999520022,0.4973009999957867,0.5097455000395712,0.5221900000833557,0.5346345001271402,0.5470790001709247,0.5595235002147092,0.5719680002584937,0.5844125003022782,0.5968570003460627],"counts":[1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1],"unknown":0,"median":0.4973009999957867,"p95":0.5968570003460627}}],"scorers":{"regex":{"count":2,"passed":2,"failed":0,"errored":0,"mean":1.0,"pass_rate_interval":[0.17165030495123523,1.0]}},"tags":[],"splits":[],"sealed_trials":0}');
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
INSERT INTO "records" VALUES('provenance','{"suites":[["colours","dc79bd2a3801438cb56f4c0f2748bff720fdbe1efabcc6d408efb58de6bd7b8e"]],"files":{"trialrun.yaml":"17ccd29ccebffb39c5c29d047e83683f0876c55fe2434baee5200f6b234556ce","agent.py":"0cc1c5bedc7ecee408b0a38dfc6ca253b0ddd936358120d66240727d6bce5765"},"searched":[]}');
INSERT INTO "records" VALUES('terms','[{"info":{"name":"colours","variants":["agent"],"mode":"live","path":"trialrun.yaml","sources":["trialrun.yaml","agent.py"],"config_hash":"sha256:488b4cc3bfcebb81d60ee33b35e883526532b8a2cc58a91003191c5a3029a415","baseline":"trialrun.baseline.json","unpaired_pass_rate":1.0,"cases_in_suite":6,"variants_in_suite":1},"cases":[[{"name":"red-c2db4df4","repeats":{"agent":[0]},"hash":"c67662d294154edd"},{"agent":0}],[{"name":"green-16fd9bef","repeats":{"agent":[0]},"hash":"a082f330ff4da23d"},{"agent":0}],[{"name":"sky-blue-ff54f863","repeats":{"agent":[0]},"hash":"b4c8939643a35810"},{"agent":0}],[{"name":"pink-132653eb","repeats":{"agent":[0]},"hash":"acca221b3cdefe5b"},{"agent":0}],[{"name":"grey-628b0526","repeats":{"agent":[0]},"hash":"485c5967b8e8ceb3"},{"agent":0}],[{"name":"teal-eccc8bdd","repeats":{"agent":[0]},"hash":"2bfb21864fbf2e5f"},{"agent":0}]],"blanks":[{"case":"","variant":"agent","repeat":0,"status":"error","evidence":"live","scores":[{"scorer":"regex","status":"error","value":null,"threshold":0.5,"reason":"not scored, because the agent did not finish"}],"error":{"kind":"timeout","message":"the run was stopped before this trial finished"},"ran":false,"completed":false}],"gate":["allOf",[["passRateMin",0.8]]],"baseline":null,"unselected":[],"seal":null,"cost_warning_usd":null}]');
INSERT INTO "records" VALUES('suites','[[0,[0,3]]]');
CREATE TABLE run (header TEXT NOT NULL);
INSERT INTO "run" VALUES('{"id":"20261225-171354-b85f89","started_at":"2026-12-25T17:13:54.626Z","version":"0.1.0","selection":{"shard":[2,2]},"finished_at":"2026-12-25T17:13:54.637Z","duration_s":0.011584,"settings":{"paths":["trialrun.yaml"],"fixed_repeats":true}}');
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
INSERT INTO "trials" VALUES(1,0,0,'pass','{"case":"red-c2db4df4","variant":"agent","repeat":0,"status":"pass","evidence":"live","scores":[{"scorer":"regex","status":"pass","value":1.0,"threshold":0.5}],"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"latency_ms":0.5968570003460627}','{"output":"RED","messages":[{"role":"user","content":"red"},{"role":"assistant","content":"RED"}],"tool_calls":[],"usage":null,"cost_usd":null,"latency_ms":0.5968570003460627,"metadata":{},"structured":null,"stop_reason":null,"tools_visible":false,"offered_tools":null,"wrapped_tools":[],"turns":[{"output":"RED","spend":{"latency_ms":0.5968570003460627}}],"doubtful":[],"artifacts":[]}');
INSERT INTO "trials" VALUES(2,0,1,'pass','{"case":"pink-132653eb","variant":"agent","repeat":0,"status":"pass","evidence":"live","scores":[{"scorer":"regex","status":"pass","value":1.0,"threshold":0.5}],"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"latency_ms":0.3977449996455107}','{"output":"PINK","messages":[{"role":"user","content":"pink"},{"role":"assistant","content":"PINK"}],"tool_calls":[],"usage":null,"cost_usd":null,"latency_ms":0.3977449996455107,"metadata":{},"structured":null,"stop_reason":null,"tools_visible":false,"offered_tools":null,"wrapped_tools":[],"turns":[{"output":"PINK","spend":{"latency_ms":0.3977449996455107}}],"doubtful":[],"artifacts":[]}');
COMMIT;
