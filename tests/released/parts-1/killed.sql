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
INSERT INTO "cases" VALUES(0,1,'{"name":"green-16fd9bef","repeats":{"agent":[0]},"hash":"a082f330ff4da23d"}','{"input":"green","location":"trialrun.yaml:6"}');
INSERT INTO "cases" VALUES(0,2,'{"name":"sky-blue-ff54f863","repeats":{"agent":[0]},"hash":"b4c8939643a35810"}','{"input":"sky blue","location":"trialrun.yaml:6"}');
INSERT INTO "cases" VALUES(0,3,'{"name":"pink-132653eb","repeats":{"agent":[0]},"hash":"acca221b3cdefe5b"}','{"input":"pink","location":"trialrun.yaml:6"}');
INSERT INTO "cases" VALUES(0,4,'{"name":"grey-628b0526","repeats":{"agent":[0]},"hash":"485c5967b8e8ceb3"}','{"input":"grey","location":"trialrun.yaml:6"}');
INSERT INTO "cases" VALUES(0,5,'{"name":"teal-eccc8bdd","repeats":{"agent":[0]},"hash":"2bfb21864fbf2e5f"}','{"input":"teal","location":"trialrun.yaml:6"}');
CREATE TABLE digests (suite INTEGER PRIMARY KEY, digest TEXT NOT NULL);
CREATE TABLE grid (
    suite INTEGER NOT NULL,
    start INTEGER NOT NULL,
    position INTEGER NOT NULL,
    urgency INTEGER NOT NULL,
    statuses TEXT NOT NULL,
    trials TEXT NOT NULL,
    PRIMARY KEY (suite, start)
) WITHOUT ROWID;
CREATE TABLE records (name TEXT PRIMARY KEY, record TEXT NOT NULL);
INSERT INTO "records" VALUES('provenance','{"suites":[["colours","cf1a6c4dde672dc7ecf39910ab1d1d16f8af63dc7a1d0871ea4f24992c1cc307"]],"files":{"trialrun.yaml":"17ccd29ccebffb39c5c29d047e83683f0876c55fe2434baee5200f6b234556ce","agent.py":"0cc1c5bedc7ecee408b0a38dfc6ca253b0ddd936358120d66240727d6bce5765"},"searched":[],"others":{}}');
CREATE TABLE run (header TEXT NOT NULL);
INSERT INTO "run" VALUES('{"id":"20261225-172537-e2e238","started_at":"2026-12-25T17:25:37.263Z","version":"0.1.0","selection":{},"settings":{"paths":["trialrun.yaml"],"concurrency":1}}');
CREATE TABLE suites (suite INTEGER PRIMARY KEY, info TEXT NOT NULL, result TEXT);
INSERT INTO "suites" VALUES(0,'{"name":"colours","variants":["agent"],"mode":"live","path":"trialrun.yaml","sources":["trialrun.yaml","agent.py"],"config_hash":"sha256:488b4cc3bfcebb81d60ee33b35e883526532b8a2cc58a91003191c5a3029a415","baseline":"trialrun.baseline.json","unpaired_pass_rate":1.0,"cases_in_suite":6,"variants_in_suite":1}',NULL);
CREATE TABLE trials (
    id INTEGER PRIMARY KEY,
    suite INTEGER NOT NULL,
    position INTEGER NOT NULL,
    status TEXT NOT NULL,
    outcome TEXT NOT NULL,
    transcript TEXT NOT NULL
);
INSERT INTO "trials" VALUES(1,0,0,'pass','{"case":"red-c2db4df4","variant":"agent","repeat":0,"status":"pass","evidence":"live","scores":[{"scorer":"regex","status":"pass","value":1.0,"threshold":0.5}],"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"latency_ms":0.3886779995809775}','{"output":"RED","messages":[{"role":"user","content":"red"},{"role":"assistant","content":"RED"}],"tool_calls":[],"usage":null,"cost_usd":null,"latency_ms":0.3886779995809775,"metadata":{},"structured":null,"stop_reason":null,"tools_visible":false,"offered_tools":null,"wrapped_tools":[],"turns":[{"output":"RED","spend":{"latency_ms":0.3886779995809775}}],"doubtful":[],"artifacts":[]}');
INSERT INTO "trials" VALUES(2,0,1,'pass','{"case":"green-16fd9bef","variant":"agent","repeat":0,"status":"pass","evidence":"live","scores":[{"scorer":"regex","status":"pass","value":1.0,"threshold":0.5}],"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"latency_ms":0.283420999039663}','{"output":"GREEN","messages":[{"role":"user","content":"green"},{"role":"assistant","content":"GREEN"}],"tool_calls":[],"usage":null,"cost_usd":null,"latency_ms":0.283420999039663,"metadata":{},"structured":null,"stop_reason":null,"tools_visible":false,"offered_tools":null,"wrapped_tools":[],"turns":[{"output":"GREEN","spend":{"latency_ms":0.283420999039663}}],"doubtful":[],"artifacts":[]}');
INSERT INTO "trials" VALUES(3,0,2,'fail','{"case":"sky-blue-ff54f863","variant":"agent","repeat":0,"status":"fail","evidence":"live","scores":[{"scorer":"regex","status":"fail","value":0.0,"threshold":0.5,"reason":"expected a match for /^[A-Z]+$/, got \"SKY BLUE\""}],"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"latency_ms":0.21679600104107521}','{"output":"SKY BLUE","messages":[{"role":"user","content":"sky blue"},{"role":"assistant","content":"SKY BLUE"}],"tool_calls":[],"usage":null,"cost_usd":null,"latency_ms":0.21679600104107521,"metadata":{},"structured":null,"stop_reason":null,"tools_visible":false,"offered_tools":null,"wrapped_tools":[],"turns":[{"output":"SKY BLUE","spend":{"latency_ms":0.21679600104107521}}],"doubtful":[],"artifacts":[]}');
INSERT INTO "trials" VALUES(4,0,3,'pass','{"case":"pink-132653eb","variant":"agent","repeat":0,"status":"pass","evidence":"live","scores":[{"scorer":"regex","status":"pass","value":1.0,"threshold":0.5}],"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"latency_ms":0.2407710016996134}','{"output":"PINK","messages":[{"role":"user","content":"pink"},{"role":"assistant","content":"PINK"}],"tool_calls":[],"usage":null,"cost_usd":null,"latency_ms":0.2407710016996134,"metadata":{},"structured":null,"stop_reason":null,"tools_visible":false,"offered_tools":null,"wrapped_tools":[],"turns":[{"output":"PINK","spend":{"latency_ms":0.2407710016996134}}],"doubtful":[],"artifacts":[]}');
COMMIT;
