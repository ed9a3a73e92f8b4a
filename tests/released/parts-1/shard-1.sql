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
INSERT INTO "cases" VALUES(0,0,'{"name":"green-16fd9bef","repeats":{"agent":[0]},"hash":"a082f330ff4da23d"}','{"input":"green","location":"trialrun.yaml:6"}');
INSERT INTO "cases" VALUES(0,1,'{"name":"sky-blue-ff54f863","repeats":{"agent":[0]},"hash":"b4c8939643a35810"}','{"input":"sky blue","location":"trialrun.yaml:6"}');
INSERT INTO "cases" VALUES(0,2,'{"name":"grey-628b0526","repeats":{"agent":[0]},"hash":"485c5967b8e8ceb3"}','{"input":"grey","location":"trialrun.yaml:6"}');
INSERT INTO "cases" VALUES(0,3,'{"name":"teal-eccc8bdd","repeats":{"agent":[0]},"hash":"2bfb21864fbf2e5f"}','{"input":"teal","location":"trialrun.yaml:6"}');
CREATE TABLE digests (suite INTEGER PRIMARY KEY, digest TEXT NOT NULL);
INSERT INTO "digests" VALUES(0,'{"verdict":"fail","headline":"Failed: 1 of 4 trials failed, in ''sky-blue-ff54f863''. Fix it before merging.","summary":{"cases":4,"trials":4,"passed":3,"failed":1,"errored":0,"skipped":0,"pass_rate":0.75,"cost_usd":null,"pass_hat_k":{"1":0.75},"pass_at_k":{"1":0.75},"latency_ms":3.1372499997814884,"evidence":{"live":4},"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"pass_rate_interval":[0.193191788824765,1.0],"extra_trials":0,"flaky_cases":[],"pass_hat_k_interval":{"1":[0.193191788824765,1.0]}},"gates":[{"name":"passRateMin","variant":"agent","status":"fail","actual":0.75,"threshold":0.8,"reason":"the pass rate is 0.75, and must be at least 0.8","details":{}}],"variants":[{"name":"agent","summary":{"cases":4,"trials":4,"passed":3,"failed":1,"errored":0,"skipped":0,"pass_rate":0.75,"cost_usd":null,"pass_hat_k":{"1":0.75},"pass_at_k":{"1":0.75},"latency_ms":3.1372499997814884,"evidence":{"live":4},"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"pass_rate_interval":[0.193191788824765,1.0],"extra_trials":0,"flaky_cases":[],"pass_hat_k_interval":{"1":[0.193191788824765,1.0]}},"splits":{},"figures":[["pass rate","75.0% (95% interval 19.3% to 100%)","quiet"]],"comparison":null,"comparison_figures":[],"cost":{"edges":[],"counts":[],"unknown":4,"median":null,"p95":null},"latency":{"edges":[0.8539489972463343,1.1418440599300084,1.4297391226136824,1.7176341852973565,2.0055292479810305,2.2934243106647045,2.5813193733483786,2.8692144360320526,3.1571094987157267,3.4450045613994007,3.7328996240830747,4.020794686766749,4.308689749450423,4.596584812134097,4.884479874817771,5.172374937501445,5.460270000185119],"counts":[2,0,0,0,0,0,0,0,0,0,0,0,0,0,0,2],"unknown":0,"median":3.1173905008472502,"p95":5.460270000185119}}],"scorers":{"regex":{"count":4,"passed":3,"failed":1,"errored":0,"mean":0.75,"pass_rate_interval":[0.193191788824765,1.0]}},"tags":[],"splits":[],"sealed_trials":0}');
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
INSERT INTO "grid" VALUES(0,1,1,1,'fail','[2]');
INSERT INTO "grid" VALUES(0,2,2,2,'pass','[4]');
INSERT INTO "grid" VALUES(0,3,3,2,'pass','[3]');
CREATE TABLE records (name TEXT PRIMARY KEY, record TEXT NOT NULL);
INSERT INTO "records" VALUES('provenance','{"suites":[["colours","cf1a6c4dde672dc7ecf39910ab1d1d16f8af63dc7a1d0871ea4f24992c1cc307"]],"files":{"trialrun.yaml":"17ccd29ccebffb39c5c29d047e83683f0876c55fe2434baee5200f6b234556ce","agent.py":"0cc1c5bedc7ecee408b0a38dfc6ca253b0ddd936358120d66240727d6bce5765"},"searched":[],"others":{}}');
INSERT INTO "records" VALUES('terms','[{"info":{"name":"colours","variants":["agent"],"mode":"live","path":"trialrun.yaml","sources":["trialrun.yaml","agent.py"],"config_hash":"sha256:488b4cc3bfcebb81d60ee33b35e883526532b8a2cc58a91003191c5a3029a415","baseline":"trialrun.baseline.json","unpaired_pass_rate":1.0,"cases_in_suite":6,"variants_in_suite":1},"cases":[[{"name":"red-c2db4df4","repeats":{"agent":[0]},"hash":"c67662d294154edd"},{"agent":0}],[{"name":"green-16fd9bef","repeats":{"agent":[0]},"hash":"a082f330ff4da23d"},{"agent":0}],[{"name":"sky-blue-ff54f863","repeats":{"agent":[0]},"hash":"b4c8939643a35810"},{"agent":0}],[{"name":"pink-132653eb","repeats":{"agent":[0]},"hash":"acca221b3cdefe5b"},{"agent":0}],[{"name":"grey-628b0526","repeats":{"agent":[0]},"hash":"485c5967b8e8ceb3"},{"agent":0}],[{"name":"teal-eccc8bdd","repeats":{"agent":[0]},"hash":"2bfb21864fbf2e5f"},{"agent":0}]],"blanks":[{"case":"","variant":"agent","repeat":0,"status":"error","evidence":"live","scores":[{"scorer":"regex","status":"error","value":null,"threshold":0.5,"reason":"not scored, because the agent did not finish"}],"error":{"kind":"timeout","message":"the run was stopped before this trial finished"},"ran":false,"completed":false}],"gate":["allOf",[["passRateMin",0.8]]],"baseline":null,"unselected":[],"seal":null,"cost_warning_usd":null}]');
INSERT INTO "records" VALUES('suites','[[0,[1,2,4,5]]]');
CREATE TABLE run (header TEXT NOT NULL);
INSERT INTO "run" VALUES('{"id":"20261225-172536-d1b20e","started_at":"2026-12-25T17:25:36.728Z","version":"0.1.0","selection":{"shard":[1,2]},"finished_at":"2026-12-25T17:25:36.742Z","duration_s":0.014857,"settings":{"paths":["trialrun.yaml"],"fixed_repeats":true}}');
CREATE TABLE suites (suite INTEGER PRIMARY KEY, info TEXT NOT NULL, result TEXT);
INSERT INTO "suites" VALUES(0,'{"name":"colours","variants":["agent"],"mode":"live","path":"trialrun.yaml","sources":["trialrun.yaml","agent.py"],"config_hash":"sha256:488b4cc3bfcebb81d60ee33b35e883526532b8a2cc58a91003191c5a3029a415","baseline":"trialrun.baseline.json","unpaired_pass_rate":1.0,"selection":"--shard 1/2","cases_in_suite":6,"variants_in_suite":1}','{"gates":[{"name":"passRateMin","variant":"agent","status":"fail","actual":0.75,"threshold":0.8,"reason":"the pass rate is 0.75, and must be at least 0.8","details":{}}],"comparisons":[]}');
CREATE TABLE trials (
    id INTEGER PRIMARY KEY,
    suite INTEGER NOT NULL,
    position INTEGER NOT NULL,
    status TEXT NOT NULL,
    outcome TEXT NOT NULL,
    transcript TEXT NOT NULL
);
INSERT INTO "trials" VALUES(1,0,0,'pass','{"case":"green-16fd9bef","variant":"agent","repeat":0,"status":"pass","evidence":"live","scores":[{"scorer":"regex","status":"pass","value":1.0,"threshold":0.5}],"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"latency_ms":1.048643000103766}','{"output":"GREEN","messages":[{"role":"user","content":"green"},{"role":"assistant","content":"GREEN"}],"tool_calls":[],"usage":null,"cost_usd":null,"latency_ms":1.048643000103766,"metadata":{},"structured":null,"stop_reason":null,"tools_visible":false,"offered_tools":null,"wrapped_tools":[],"turns":[{"output":"GREEN","spend":{"latency_ms":1.048643000103766}}],"doubtful":[],"artifacts":[]}');
INSERT INTO "trials" VALUES(2,0,1,'fail','{"case":"sky-blue-ff54f863","variant":"agent","repeat":0,"status":"fail","evidence":"live","scores":[{"scorer":"regex","status":"fail","value":0.0,"threshold":0.5,"reason":"expected a match for /^[A-Z]+$/, got \"SKY BLUE\""}],"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"latency_ms":0.8539489972463343}','{"output":"SKY BLUE","messages":[{"role":"user","content":"sky blue"},{"role":"assistant","content":"SKY BLUE"}],"tool_calls":[],"usage":null,"cost_usd":null,"latency_ms":0.8539489972463343,"metadata":{},"structured":null,"stop_reason":null,"tools_visible":false,"offered_tools":null,"wrapped_tools":[],"turns":[{"output":"SKY BLUE","spend":{"latency_ms":0.8539489972463343}}],"doubtful":[],"artifacts":[]}');
INSERT INTO "trials" VALUES(3,0,3,'pass','{"case":"teal-eccc8bdd","variant":"agent","repeat":0,"status":"pass","evidence":"live","scores":[{"scorer":"regex","status":"pass","value":1.0,"threshold":0.5}],"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"latency_ms":5.186138001590734}','{"output":"TEAL","messages":[{"role":"user","content":"teal"},{"role":"assistant","content":"TEAL"}],"tool_calls":[],"usage":null,"cost_usd":null,"latency_ms":5.186138001590734,"metadata":{},"structured":null,"stop_reason":null,"tools_visible":false,"offered_tools":null,"wrapped_tools":[],"turns":[{"output":"TEAL","spend":{"latency_ms":5.186138001590734}}],"doubtful":[],"artifacts":[]}');
INSERT INTO "trials" VALUES(4,0,2,'pass','{"case":"grey-628b0526","variant":"agent","repeat":0,"status":"pass","evidence":"live","scores":[{"scorer":"regex","status":"pass","value":1.0,"threshold":0.5}],"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"latency_ms":5.460270000185119}','{"output":"GREY","messages":[{"role":"user","content":"grey"},{"role":"assistant","content":"GREY"}],"tool_calls":[],"usage":null,"cost_usd":null,"latency_ms":5.460270000185119,"metadata":{},"structured":null,"stop_reason":null,"tools_visible":false,"offered_tools":null,"wrapped_tools":[],"turns":[{"output":"GREY","spend":{"latency_ms":5.460270000185119}}],"doubtful":[],"artifacts":[]}');
COMMIT;
