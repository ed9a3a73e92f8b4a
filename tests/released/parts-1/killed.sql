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
INSERT INTO "records" VALUES('provenance','{"suites":[["colours","dc79bd2a3801438cb56f4c0f2748bff720fdbe1efabcc6d408efb58de6bd7b8e"]],"files":{"trialrun.yaml":"17ccd29ccebffb39c5c29d047e83683f0876c55fe2434baee5200f6b234556ce","agent.py":"0cc1c5bedc7ecee408b0a38dfc6ca253b0ddd936358120d66240727d6bce5765"},"searched":[]}');
CREATE TABLE run (header TEXT NOT NULL);
INSERT INTO "run" VALUES('{"id":"20261225-171354-773a7c","started_at":"2026-12-25T17:13:54.902Z","version":"0.1.0","selection":{},"settings":{"paths":["trialrun.yaml"],"concurrency":1}}');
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
INSERT INTO "trials" VALUES(1,0,0,'pass','{"case":"red-c2db4df4","variant":"agent","repeat":0,"status":"pass","evidence":"live","scores":[{"scorer":"regex","status":"pass","value":1.0,"threshold":0.5}],"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"latency_ms":0.4062709995196201}','{"output":"RED","messages":[{"role":"user","content":"red"},{"role":"assistant","content":"RED"}],"tool_calls":[],"usage":null,"cost_usd":null,"latency_ms":0.4062709995196201,"metadata":{},"structured":null,"stop_reason":null,"tools_visible":false,"offered_tools":null,"wrapped_tools":[],"turns":[{"output":"RED","spend":{"latency_ms":0.4062709995196201}}],"doubtful":[],"artifacts":[]}');
INSERT INTO "trials" VALUES(2,0,1,'pass','{"case":"green-16fd9bef","variant":"agent","repeat":0,"status":"pass","evidence":"live","scores":[{"scorer":"regex","status":"pass","value":1.0,"threshold":0.5}],"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"latency_ms":0.2941610000561923}','{"output":"GREEN","messages":[{"role":"user","content":"green"},{"role":"assistant","content":"GREEN"}],"tool_calls":[],"usage":null,"cost_usd":null,"latency_ms":0.2941610000561923,"metadata":{},"structured":null,"stop_reason":null,"tools_visible":false,"offered_tools":null,"wrapped_tools":[],"turns":[{"output":"GREEN","spend":{"latency_ms":0.2941610000561923}}],"doubtful":[],"artifacts":[]}');
INSERT INTO "trials" VALUES(3,0,2,'fail','{"case":"sky-blue-ff54f863","variant":"agent","repeat":0,"status":"fail","evidence":"live","scores":[{"scorer":"regex","status":"fail","value":0.0,"threshold":0.5,"reason":"expected a match for /^[A-Z]+$/, got \"SKY BLUE\""}],"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"latency_ms":0.281016000371892}','{"output":"SKY BLUE","messages":[{"role":"user","content":"sky blue"},{"role":"assistant","content":"SKY BLUE"}],"tool_calls":[],"usage":null,"cost_usd":null,"latency_ms":0.281016000371892,"metadata":{},"structured":null,"stop_reason":null,"tools_visible":false,"offered_tools":null,"wrapped_tools":[],"turns":[{"output":"SKY BLUE","spend":{"latency_ms":0.281016000371892}}],"doubtful":[],"artifacts":[]}');
INSERT INTO "trials" VALUES(4,0,3,'pass','{"case":"pink-132653eb","variant":"agent","repeat":0,"status":"pass","evidence":"live","scores":[{"scorer":"regex","status":"pass","value":1.0,"threshold":0.5}],"known_cost_usd":0.0,"judge_cost_usd":0.0,"spent_usd":null,"latency_ms":0.24064999888651073}','{"output":"PINK","messages":[{"role":"user","content":"pink"},{"role":"assistant","content":"PINK"}],"tool_calls":[],"usage":null,"cost_usd":null,"latency_ms":0.24064999888651073,"metadata":{},"structured":null,"stop_reason":null,"tools_visible":false,"offered_tools":null,"wrapped_tools":[],"turns":[{"output":"PINK","spend":{"latency_ms":0.24064999888651073}}],"doubtful":[],"artifacts":[]}');
COMMIT;
