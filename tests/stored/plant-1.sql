BEGIN TRANSACTION;
CREATE TABLE contributions (
        usecase TEXT PRIMARY KEY, text TEXT NOT NULL, signature TEXT NOT NULL, data TEXT NOT NULL,
        renames TEXT NOT NULL);
INSERT INTO "contributions" VALUES('cabins','{"format": 1, "id": "cabins", "task": "detection", "description": "The images are generated, not photographs. One plant builds blue cabins with windshields A and B, the other red cabins with C and D. The test images show the combinations that neither has seen, and cabins with no windshield.", "training": {"rounds": 20, "passes": 8.0, "batch_size": null, "learning_rate": 0.002, "target": null, "quantise": true, "validation_share": 0.15}, "classes": {"cabin_without_windshield": "defect", "cabin_with_windshield": "required"}, "network": "yolov8n", "pretrained": true, "image_size": [128, 128], "mirror": null}','pv14wZG9dqDvTTPBOB-U_atCBqqWbttLtyX0BtJn3lkN41EtWdtGaZcnJxtxvWvEqek0v-2Q3-K6oGPW3GduBA','"cabins"','{}');
CREATE TABLE releases (usecase TEXT PRIMARY KEY, sequence INTEGER NOT NULL, current TEXT NOT NULL, previous TEXT);
INSERT INTO "releases" VALUES('cabins',1,'cabins-v1-abd3b0ed',NULL);
CREATE TABLE sent (time REAL NOT NULL, usecase TEXT NOT NULL, what TEXT NOT NULL, bytes INTEGER NOT NULL);
INSERT INTO "sent" VALUES(1.79888543155046749114e+09,'cabins','a request for the whole model',65);
INSERT INTO "sent" VALUES(1.79888543204409551623e+09,'cabins','run 1, census after round 0: counts',4023);
INSERT INTO "sent" VALUES(1.79888543356765627859e+09,'cabins','run 1, round 1: the change of the weights, and statistics',1589040);
INSERT INTO "sent" VALUES(1.79888543476054811477e+09,'cabins','run 1, round 2: the change of the weights, and statistics',1589040);
CREATE TABLE settings (name TEXT PRIMARY KEY, value);
INSERT INTO "settings" VALUES('plant','blue-plant');
INSERT INTO "settings" VALUES('signer','5AeHvD25Jsz4CxezyYt-_nmnR2qggL2blpFqEtXovQ0');
INSERT INTO "settings" VALUES('url','https://localhost:43955');
INSERT INTO "settings" VALUES('proxy',NULL);
INSERT INTO "settings" VALUES('extra_authorities',NULL);
INSERT INTO "settings" VALUES('cpus',1);
INSERT INTO "settings" VALUES('trouble','');
INSERT INTO "settings" VALUES('last_failure',NULL);
INSERT INTO "settings" VALUES('last_contact',1.79888546365117049218e+09);
INSERT INTO "settings" VALUES('standing','{"time":1798885463.6505947,"interval":5.0,"usecases":{"cabins":"ed93e3e785a997bda5908b3ca5d3295131218f63a28720002be8408e46f90722"},"pointers":{"cabins":{"text":"{\"format\":1,\"usecase\":\"cabins\",\"sequence\":1,\"version\":1,\"manifest\":\"778f1582524e00a26a8f424d24ef5da1e960e4f3ef2fd4ca3d253981ebe8c6a1\"}","signature":"D8h5J7AcGE_dZGCNaE5dg-HYAAbpAYRgwQOfWrL0sS7pGwl2XsWw0Q40mvV8H8ABqFFDMPrgVxSOuCc4Yf_sCg"}}}');
COMMIT;
PRAGMA user_version = 1;
