BEGIN TRANSACTION;
CREATE TABLE audit (
        number INTEGER PRIMARY KEY, time TEXT NOT NULL, event TEXT NOT NULL, details TEXT NOT NULL,
        hash TEXT NOT NULL);
INSERT INTO "audit" VALUES(1,'2027-01-02T10:23:41+00:00','password set','{}','50da91759d7f6ea73aa667d15a35390348cf455bec6a3170db3c78e12098f68e');
INSERT INTO "audit" VALUES(2,'2027-01-02T10:23:41+00:00','usecase added','{"usecase": "cabins", "hash": "ed93e3e785a997bda5908b3ca5d3295131218f63a28720002be8408e46f90722"}','bd580d43cae949c03f3442112bdad8738954269d4d5f4832d51a05190c440985');
INSERT INTO "audit" VALUES(3,'2027-01-02T10:23:41+00:00','invited','{"plant": "blue-plant", "hours": 72.0}','09c0656725df7c179354fde0bf29d7b4a099fc288c2710b41a9f9c3a8e0bf2e0');
INSERT INTO "audit" VALUES(4,'2027-01-02T10:23:42+00:00','enrolled','{"plant": "blue-plant", "fingerprint": "a3b3:e6c9:e6dd:3bc0:aaa4"}','232262c3ef266d529968d56212e9acabb07b4e1f9ec3281cdd499a9f6f6a483e');
INSERT INTO "audit" VALUES(5,'2027-01-02T10:23:42+00:00','invited','{"plant": "red-plant", "hours": 72.0}','19810e1a0355f324325c289212e7f93daf37687fa3b10c29900d3bf1512fc05a');
INSERT INTO "audit" VALUES(6,'2027-01-02T10:23:42+00:00','enrolled','{"plant": "red-plant", "fingerprint": "f4ef:6532:c698:f6df:b31e"}','f36fb30efb12cb3a318a0554976a16a9609b49978740318a18a5482e8ef53ec0');
INSERT INTO "audit" VALUES(7,'2027-01-02T10:23:45+00:00','run started','{"run": 1, "usecase": "cabins", "seed": 0, "quorum": 2, "parent": null}','4ecf20e462184ea60d95c4c38cbda99565b449a1755c4d81e7b393522778c742');
INSERT INTO "audit" VALUES(8,'2027-01-02T10:23:52+00:00','round','{"run": 1, "phase": "census", "round": 0, "plants": ["blue-plant", "red-plant"], "left_out": {}}','f8d51aa72bfc610c69192e12c35bddfefe4fafb9652f746206656789696ee9fd');
INSERT INTO "audit" VALUES(9,'2027-01-02T10:23:53+00:00','round','{"run": 1, "phase": "train", "round": 1, "plants": ["blue-plant", "red-plant"], "left_out": {}}','0437f8a32a9840cb83fbcdc52fa6153e1f1f9726f05f8dca9543cc1132b8eabf');
CREATE TABLE invites (token_hash TEXT PRIMARY KEY, plant TEXT NOT NULL, expires REAL NOT NULL, used_by TEXT);
CREATE TABLE plants (
        key TEXT PRIMARY KEY, name TEXT NOT NULL, enrolled REAL NOT NULL,
        state TEXT NOT NULL CHECK (state IN ('enrolled', 'unconfirmed', 'revoked')),
        last_seen REAL, check_in TEXT);
INSERT INTO "plants" VALUES('A9xZo0p5k_8nR5RnseeaXaz0aOPK-i5iZh2NeZjZCDAN','blue-plant',1.79888542261562395102e+09,'enrolled',1.79888546365017437935e+09,'{"software":"0.1.0","running":false,"contributions":{"cabins":"ed93e3e785a997bda5908b3ca5d3295131218f63a28720002be8408e46f90722"},"hours":"ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"}');
INSERT INTO "plants" VALUES('AsDlTvrSm-vWnB8P5tYusKkGWOsqsV0mfAiLomwOcEpj','red-plant',1.79888542278800415996e+09,'enrolled',1.79888546361689805985e+09,'{"software":"0.1.0","running":true,"contributions":{"cabins":"ed93e3e785a997bda5908b3ca5d3295131218f63a28720002be8408e46f90722"},"hours":"ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"}');
CREATE TABLE pointers (
        usecase TEXT PRIMARY KEY, sequence INTEGER NOT NULL, version INTEGER NOT NULL,
        text TEXT NOT NULL, signature TEXT NOT NULL);
INSERT INTO "pointers" VALUES('cabins',1,1,'{"format":1,"usecase":"cabins","sequence":1,"version":1,"manifest":"778f1582524e00a26a8f424d24ef5da1e960e4f3ef2fd4ca3d253981ebe8c6a1"}','D8h5J7AcGE_dZGCNaE5dg-HYAAbpAYRgwQOfWrL0sS7pGwl2XsWw0Q40mvV8H8ABqFFDMPrgVxSOuCc4Yf_sCg');
CREATE TABLE releases (
        usecase TEXT NOT NULL, version INTEGER NOT NULL, name TEXT NOT NULL, run INTEGER NOT NULL,
        created REAL NOT NULL, score REAL, held_because TEXT, PRIMARY KEY (usecase, version));
INSERT INTO "releases" VALUES('cabins',1,'cabins-v1-abd3b0ed',1,1.7988854535853881836e+09,1.0,NULL);
CREATE TABLE runs (
        id INTEGER PRIMARY KEY, usecase TEXT NOT NULL, started REAL NOT NULL, ended REAL,
        state TEXT NOT NULL CHECK (state IN ('running', 'released', 'held', 'failed', 'cancelled')),
        rounds INTEGER NOT NULL, quorum INTEGER NOT NULL, deadline REAL NOT NULL, parent TEXT,
        progress TEXT NOT NULL, note TEXT NOT NULL DEFAULT '', waiting_for TEXT NOT NULL DEFAULT '[]');
INSERT INTO "runs" VALUES(1,'cabins',1.79888542547796845437e+09,1.79888545358493256564e+09,'released',20,2,3600.0,NULL,'{"format":1,"seed":0,"origin":{"weights":"random weights","licence":"none"},"position":31,"finished":true,"rounds":20,"counted":{"red-plant":"2c8a1a545e90bcff","blue-plant":"35f74be04efb12eb"},"losses":[[1,211.00578186062592],[2,126.67854859107896],[3,89.04081776143964],[4,74.86576553649195],[5,64.09536488599565],[6,61.3345427689674],[7,66.47069992199934],[8,55.66310194038451],[9,51.93930814554867],[10,49.275095510779565],[11,47.83755650964707],[12,46.12417115058461],[13,43.84395242210656],[14,44.072548359475334],[15,42.539610458376515],[16,39.99304915828925],[17,39.43741410106059],[18,38.14127124032619],[19,37.53513752478471],[20,37.3926834470208]],"scores":[[2,6.84996585800036,0.0195],[4,8.826254827000412,0.876],[6,10.602723687000434,0.911],[8,12.413465241000267,0.991],[10,14.20013618000121,1.0],[12,16.080538080002043,1.0],[14,17.900722306001626,1.0],[16,19.790867190002245,1.0],[18,21.642097103002016,1.0],[20,23.542547421000563,1.0]],"metrics":{"score":1.0,"by_class":{"cabin_without_windshield":{"AP50":1.0,"precision":1.0,"recall":1.0,"threshold":0.378},"cabin_with_windshield":{"AP50":1.0,"precision":1.0,"recall":1.0,"threshold":0.378}},"unscored":[]},"seconds":23.542547421000563,"upload_bytes":61304252,"download_bytes":87506414}','Released cabins-v1-abd3b0ed.','[]');
CREATE TABLE settings (name TEXT PRIMARY KEY, value);
INSERT INTO "settings" VALUES('signer','5AeHvD25Jsz4CxezyYt-_nmnR2qggL2blpFqEtXovQ0');
INSERT INTO "settings" VALUES('host','localhost');
INSERT INTO "settings" VALUES('hosts','localhost');
INSERT INTO "settings" VALUES('port',43955);
INSERT INTO "settings" VALUES('url','https://localhost:43955');
INSERT INTO "settings" VALUES('pages_url','http://127.0.0.1:46025');
INSERT INTO "settings" VALUES('patience',30.0);
INSERT INTO "settings" VALUES('certificate',NULL);
INSERT INTO "settings" VALUES('audit_signature','6lzXM3XNU1C1alcsGH-fRD_s2PgkP6blCiNo39hoAnMiTfVflptYniTn-gfkrYmzv6xugzz_cvXztwr8VT7JCw');
CREATE TABLE usecases (id TEXT PRIMARY KEY, text TEXT NOT NULL, signature TEXT NOT NULL);
INSERT INTO "usecases" VALUES('cabins','{"format": 1, "id": "cabins", "task": "detection", "description": "The images are generated, not photographs. One plant builds blue cabins with windshields A and B, the other red cabins with C and D. The test images show the combinations that neither has seen, and cabins with no windshield.", "training": {"rounds": 20, "passes": 8.0, "batch_size": null, "learning_rate": 0.002, "target": null, "quantise": true, "validation_share": 0.15}, "classes": {"cabin_without_windshield": "defect", "cabin_with_windshield": "required"}, "network": "yolov8n", "pretrained": true, "image_size": [128, 128], "mirror": null}','pv14wZG9dqDvTTPBOB-U_atCBqqWbttLtyX0BtJn3lkN41EtWdtGaZcnJxtxvWvEqek0v-2Q3-K6oGPW3GduBA');
CREATE UNIQUE INDEX one_key_a_plant ON plants (name) WHERE state != 'revoked';
CREATE UNIQUE INDEX one_run_a_usecase ON runs (usecase) WHERE state = 'running';
COMMIT;
PRAGMA user_version = 1;
