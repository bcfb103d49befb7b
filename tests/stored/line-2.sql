BEGIN TRANSACTION;
CREATE TABLE accounts (name TEXT PRIMARY KEY, hash TEXT NOT NULL);
CREATE TABLE alarms (
        station TEXT NOT NULL, kind TEXT NOT NULL, since REAL NOT NULL, message TEXT NOT NULL,
        PRIMARY KEY (station, kind));
CREATE TABLE checks (
        id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, station TEXT NOT NULL, unit TEXT NOT NULL,
        release TEXT NOT NULL, result TEXT NOT NULL);
INSERT INTO "checks" VALUES(1,1.79889316320505023008e+09,'press','U1','spots-v1-95f1a373','{"unit": "U1", "verdict": "nok", "reason": "left_lamp is wrong", "missing": [], "wrong": ["left_lamp"], "extra": [], "parts": [{"part": "left_lamp", "side": "left", "state": "wrong", "listed": "plain", "found": "barred", "reason": "barred in place of plain", "view": "left", "box": [64.0, 64.0, 112.0, 112.0], "clear": true}, {"part": "right_lamp", "side": "right", "state": "unseen", "listed": "plain", "found": null, "reason": "no view covers it", "view": null, "box": null, "clear": false}], "views": [{"name": "left", "fault": "", "covers": ["left_lamp"], "id": 1}, {"name": "right", "fault": "no picture came", "covers": []}]}');
CREATE TABLE events (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, who TEXT NOT NULL, station TEXT NOT NULL,
        what TEXT NOT NULL, detail TEXT NOT NULL);
INSERT INTO "events" VALUES(1,1.79889316301046800613e+09,'plant','','set host','"127.0.0.1"');
INSERT INTO "events" VALUES(2,1.79889316301050186152e+09,'plant','','set port','0');
INSERT INTO "events" VALUES(3,1.7988931630105082989e+09,'plant','','set secure','false');
INSERT INTO "events" VALUES(4,1.79889316301051115989e+09,'plant','','set updates','"approved"');
INSERT INTO "events" VALUES(5,1.79889316301051878929e+09,'plant','','set keep','{"days": 90.0, "gigabytes": 10.0}');
INSERT INTO "events" VALUES(6,1.7988931630125124454e+09,'plant','press','set release','"/srv/line/current"');
INSERT INTO "events" VALUES(7,1.79889316301252603531e+09,'plant','press','set deadline','5.0');
INSERT INTO "events" VALUES(8,1.79889316301253104207e+09,'plant','press','set queue','16');
INSERT INTO "events" VALUES(9,1.79889316301253628736e+09,'plant','press','set lab_budget','0.1');
INSERT INTO "events" VALUES(10,1.79889316301253938674e+09,'plant','press','set every','1.0');
INSERT INTO "events" VALUES(11,1.7988931630125417709e+09,'plant','press','set trigger','"timer"');
INSERT INTO "events" VALUES(12,1.79889316301254510886e+09,'plant','press','set settle','0.5');
INSERT INTO "events" VALUES(13,1.79889316301255321496e+09,'plant','press','set conformity','{"parts": "/srv/line/parts.csv", "gallery": "/srv/line/gallery", "views": {"left": ["left_lamp"], "right": ["right_lamp"]}, "token_file": null, "ca": null}');
INSERT INTO "events" VALUES(14,1.79889316305813431735e+09,'plant','press','started the release','spots-v1-95f1a373');
INSERT INTO "events" VALUES(15,1.79889317145274019236e+09,'late shift','press','reported nok','U1');
CREATE TABLE examples (
        id INTEGER PRIMARY KEY AUTOINCREMENT, check_id INTEGER NOT NULL, station TEXT NOT NULL,
        part TEXT NOT NULL, variant TEXT NOT NULL, picture BLOB NOT NULL);
CREATE TABLE labels (
        id INTEGER PRIMARY KEY, verdict INTEGER NOT NULL, time REAL NOT NULL, measured REAL NOT NULL,
        who TEXT NOT NULL, via TEXT NOT NULL, result TEXT NOT NULL, boxes TEXT, note TEXT NOT NULL);
CREATE TABLE reports (
        id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, check_id INTEGER NOT NULL, time REAL NOT NULL,
        station TEXT NOT NULL, unit TEXT NOT NULL, who TEXT NOT NULL, verdict TEXT NOT NULL,
        note TEXT NOT NULL, entries TEXT NOT NULL, words TEXT NOT NULL);
INSERT INTO "reports" VALUES(1,'fe95aac2bb537fb1243458caf39bc0bc',1,1.79889317145249247546e+09,'press','U1','late shift','nok','','[{"fault": "wrong", "variant": null, "note": "<img src=x onerror=\"document.title=1\"></textarea><b id=\"bold\">", "part": "left_lamp", "flagged": "wrong", "listed": "plain", "photo": "reports/fe95aac2bb537fb1243458caf39bc0bc-0.jpg", "outcome": "confirmed"}, {"fault": "none", "variant": null, "note": "", "part": "right_lamp", "flagged": "unseen", "listed": "plain", "photo": null, "outcome": "dismissed"}, {"fault": "extra", "variant": null, "note": "", "part": "tow bar", "flagged": "ok", "listed": null, "photo": null, "outcome": "added"}]','u1
press
late shift

<img src=x onerror="document.title=1"></textarea><b id="bold">





left_lamp wrong
tow bar extra');
CREATE TABLE seen_files (
        station TEXT NOT NULL, name BLOB NOT NULL, stamp TEXT NOT NULL, size INTEGER NOT NULL,
        sha256 TEXT NOT NULL, parts INTEGER NOT NULL, gone_since REAL, PRIMARY KEY (station, name));
CREATE TABLE settings (name TEXT PRIMARY KEY, value);
INSERT INTO "settings" VALUES('settings','{"host": "127.0.0.1", "port": 0, "grpc_port": null, "opcua_port": null, "secure": false, "tls": null, "updates": "approved", "keep": {"days": 90.0, "gigabytes": 10.0}, "mqtt": null}');
INSERT INTO "settings" VALUES('published',NULL);
INSERT INTO "settings" VALUES('url','http://127.0.0.1:46771');
CREATE TABLE stations (
        name TEXT PRIMARY KEY, active INTEGER NOT NULL DEFAULT 1, settings TEXT NOT NULL DEFAULT '{}',
        origin TEXT, offered TEXT, current TEXT, previous TEXT, serving TEXT, candidate TEXT, trial TEXT,
        held TEXT, baseline_from INTEGER NOT NULL DEFAULT 0, baseline TEXT, mount TEXT);
INSERT INTO "stations" VALUES('press',1,'{"release": "/srv/line/current", "usecase": null, "source": null, "threshold": null, "deadline": 5.0, "queue": 16, "lab_budget": 0.1, "every": 1.0, "trigger": "timer", "settle": 0.5, "conformity": {"parts": "/srv/line/parts.csv", "gallery": "/srv/line/gallery", "views": {"left": ["left_lamp"], "right": ["right_lamp"]}, "token_file": null, "ca": null}}','/srv/line/current','spots-v1-95f1a373.c4e9574d','spots-v1-95f1a373.c4e9574d',NULL,'spots-v1-95f1a373.c4e9574d',NULL,NULL,NULL,0,NULL,NULL);
CREATE TABLE verdicts (
        id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, station TEXT NOT NULL,
        part_id TEXT NOT NULL, via TEXT NOT NULL, input_sha256 TEXT NOT NULL, usecase TEXT, release TEXT,
        threshold REAL, verdict TEXT NOT NULL, score REAL, reason TEXT NOT NULL, lab TEXT, label TEXT,
        file TEXT, bytes INTEGER NOT NULL, findings TEXT NOT NULL, boxes TEXT, parameters TEXT,
        features BLOB, chance REAL);
INSERT INTO "verdicts" VALUES(1,1.79889316320505023008e+09,'press','U1','check','330e87656161f9e89f579748163164fed83c1985320082f99708396c72b051c5','spots','spots-v1-95f1a373',NULL,'nok',0.0289,'left_lamp is wrong',NULL,NULL,'pictures/2027-01-02T12/560c9c8ff7ba1a1f.png',20584,'{"view": "left", "detections": [{"class": "left_lamp", "confidence": 0.9711, "box": [64.0, 64.0, 112.0, 112.0]}]}',NULL,NULL,NULL,NULL);
CREATE INDEX verdicts_of_station ON verdicts (station);
CREATE INDEX verdicts_of_part ON verdicts (part_id);
CREATE INDEX verdicts_at_lab ON verdicts (station) WHERE lab IS NOT NULL AND label IS NULL;
CREATE INDEX verdicts_labelled ON verdicts (station) WHERE label IS NOT NULL;
CREATE INDEX verdicts_with_file ON verdicts (id, bytes, file) WHERE file IS NOT NULL;
CREATE INDEX labels_of_verdict ON labels (verdict);
CREATE INDEX checks_of_unit ON checks (unit);
CREATE INDEX reports_of_check ON reports (check_id);
CREATE INDEX reports_by_time ON reports (time);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('verdicts',1);
INSERT INTO "sqlite_sequence" VALUES('checks',1);
COMMIT;
PRAGMA user_version = 2;
