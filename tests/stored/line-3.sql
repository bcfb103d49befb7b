BEGIN TRANSACTION;
CREATE TABLE accounts (name TEXT PRIMARY KEY, hash TEXT NOT NULL);
CREATE TABLE alarms (
        station TEXT NOT NULL, kind TEXT NOT NULL, since REAL NOT NULL, message TEXT NOT NULL,
        PRIMARY KEY (station, kind));
CREATE TABLE checks (
        id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, station TEXT NOT NULL, unit TEXT NOT NULL,
        release TEXT NOT NULL, result TEXT NOT NULL);
CREATE TABLE events (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, who TEXT NOT NULL, station TEXT NOT NULL,
        what TEXT NOT NULL, detail TEXT NOT NULL);
INSERT INTO "events" VALUES(1,1.79889054563856101037e+09,'it','','set host','"127.0.0.1"');
INSERT INTO "events" VALUES(2,1.79889054563860964781e+09,'it','','set port','0');
INSERT INTO "events" VALUES(3,1.79889054563862037664e+09,'it','','set secure','false');
INSERT INTO "events" VALUES(4,1.79889054563862466808e+09,'it','','set updates','"approved"');
INSERT INTO "events" VALUES(5,1.7988905456386394501e+09,'it','','set keep','{"days": 90.0, "gigabytes": 10.0}');
INSERT INTO "events" VALUES(6,1.79889054564055085182e+09,'it','press','set release','"/srv/line/current"');
INSERT INTO "events" VALUES(7,1.79889054564056754116e+09,'it','press','set deadline','5.0');
INSERT INTO "events" VALUES(8,1.79889054564057350154e+09,'it','press','set queue','16');
INSERT INTO "events" VALUES(9,1798890545.64058,'it','press','set lab_budget','0.1');
INSERT INTO "events" VALUES(10,1.79889054564058494564e+09,'it','press','set every','1.0');
INSERT INTO "events" VALUES(11,1.79889054564058780676e+09,'it','press','set trigger','"timer"');
INSERT INTO "events" VALUES(12,1.79889054564059209821e+09,'it','press','set settle','0.5');
INSERT INTO "events" VALUES(13,1.79889054594505691528e+09,'it','press','started the release','spots-v1-95f1a373');
CREATE TABLE examples (
        id INTEGER PRIMARY KEY AUTOINCREMENT, check_id INTEGER NOT NULL, station TEXT NOT NULL,
        part TEXT NOT NULL, variant TEXT NOT NULL, picture BLOB NOT NULL);
CREATE TABLE labels (
        id INTEGER PRIMARY KEY, verdict INTEGER NOT NULL, time REAL NOT NULL, measured REAL NOT NULL,
        who TEXT NOT NULL, via TEXT NOT NULL, result TEXT NOT NULL, boxes TEXT, note TEXT NOT NULL);
INSERT INTO "labels" VALUES(1,1,1.79889054626219749453e+09,1.79889054626219749453e+09,'lab','api','nok','[{"class": "rust", "box": [32.0, 48.0, 48.0, 64.0]}]','');
CREATE TABLE reports (
        id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, check_id INTEGER NOT NULL, time REAL NOT NULL,
        station TEXT NOT NULL, unit TEXT NOT NULL, who TEXT NOT NULL, verdict TEXT NOT NULL,
        note TEXT NOT NULL, entries TEXT NOT NULL, words TEXT NOT NULL);
CREATE TABLE seen_files (
        station TEXT NOT NULL, name BLOB NOT NULL, stamp TEXT NOT NULL, size INTEGER NOT NULL,
        sha256 TEXT NOT NULL, parts INTEGER NOT NULL, gone_since REAL, PRIMARY KEY (station, name));
INSERT INTO "seen_files" VALUES('press',X'6C6F672E637376','',18,'15c5866ef7dd0890c81b315aee955d2744df9b5826e666c6b92c49aee798969e',1,NULL);
CREATE TABLE seen_rows (
        station TEXT NOT NULL, name BLOB NOT NULL, checksums BLOB NOT NULL, PRIMARY KEY (station, name));
INSERT INTO "seen_rows" VALUES('press',X'6C6F672E637376',X'41309D12A2DFD289');
CREATE TABLE settings (name TEXT PRIMARY KEY, value);
INSERT INTO "settings" VALUES('settings','{"host": "127.0.0.1", "port": 0, "grpc_port": null, "opcua_port": null, "secure": false, "tls": null, "updates": "approved", "keep": {"days": 90.0, "gigabytes": 10.0}, "mqtt": null}');
INSERT INTO "settings" VALUES('published',NULL);
INSERT INTO "settings" VALUES('url','http://127.0.0.1:46719');
CREATE TABLE stations (
        name TEXT PRIMARY KEY, active INTEGER NOT NULL DEFAULT 1, settings TEXT NOT NULL DEFAULT '{}',
        origin TEXT, offered TEXT, current TEXT, previous TEXT, serving TEXT, candidate TEXT, trial TEXT,
        held TEXT, baseline_from INTEGER NOT NULL DEFAULT 0, baseline TEXT, mount TEXT);
INSERT INTO "stations" VALUES('press',1,'{"release": "/srv/line/current", "usecase": null, "source": null, "threshold": null, "deadline": 5.0, "queue": 16, "lab_budget": 0.1, "every": 1.0, "trigger": "timer", "settle": 0.5}','/srv/line/current','spots-v1-95f1a373.b6f7431c','spots-v1-95f1a373.b6f7431c',NULL,'spots-v1-95f1a373.b6f7431c',NULL,NULL,NULL,0,NULL,NULL);
CREATE TABLE verdicts (
        id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, station TEXT NOT NULL,
        part_id TEXT NOT NULL, via TEXT NOT NULL, input_sha256 TEXT NOT NULL, usecase TEXT, release TEXT,
        threshold REAL, verdict TEXT NOT NULL, score REAL, reason TEXT NOT NULL, lab TEXT, label TEXT,
        file TEXT, bytes INTEGER NOT NULL, findings TEXT NOT NULL, boxes TEXT, parameters TEXT,
        features BLOB, chance REAL);
INSERT INTO "verdicts" VALUES(1,1.79889054623052978515e+09,'press','A-1','rest','888af18611d415d1b67047bd57f477d87e4727ef81611f97f9b5e892d3c69c1f','spots','spots-v1-95f1a373',0.5,'nok',0.9241,'rust',NULL,'nok','labelled/spots/part-1.png',37623,'{"detections": [{"class": "rust", "confidence": 0.9241, "box": [16.0, 32.0, 64.0, 80.0]}]}','[{"class": "rust", "box": [32.0, 48.0, 48.0, 64.0]}]',NULL,X'01389C4200D0984201C09C420080A14200B8A04200789D42FFEF9D4200689C4200489E420080A44200D89D42FFEF9D4201489D4200D09B4200B8A34200709D420090A14200909C4200A0A34200B89E4201D09D4200D89C4200809D4200E89C4200E0994200009F42337BF64200089E4200A8A1420068A0420028A14200F09C420050A3420048A24200D8A04200289D420120A04200C09E4200489F4200409C420040A04200D89D4200889E42FFC7A04200289B42FFEF9D4200989D4200F09F4200B0A34200E09A4200289E4201D8A24200D899420010A14201E09E4200F0A0420058A1420000994200589F420018A44200B89C4200509E420000A64200589F420020B14200609E4200609E4200809E4200809E4200809E4280E59F4280E59F4280E59F4200C29E4200C29E4200C29E42',0.0);
CREATE INDEX verdicts_of_station ON verdicts (station);
CREATE INDEX verdicts_at_lab ON verdicts (station) WHERE lab IS NOT NULL AND label IS NULL;
CREATE INDEX verdicts_labelled ON verdicts (station) WHERE label IS NOT NULL;
CREATE INDEX verdicts_with_file ON verdicts (id, bytes, file) WHERE file IS NOT NULL;
CREATE INDEX labels_of_verdict ON labels (verdict);
CREATE INDEX checks_of_unit ON checks (unit);
CREATE INDEX reports_of_check ON reports (check_id);
CREATE INDEX reports_by_time ON reports (time);
CREATE INDEX verdicts_of_part ON verdicts (part_id COLLATE NOCASE);
CREATE INDEX verdicts_by_verdict ON verdicts (station, verdict);
CREATE INDEX verdicts_drawn ON verdicts (station)
        WHERE lab = 'random' AND verdict = 'ok' AND label != 'void';
CREATE INDEX seen_files_by_stamp ON seen_files (stamp, sha256);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('verdicts',1);
COMMIT;
PRAGMA user_version = 3;
