from rights import ADMIN, Route

IMAGE = "00000000-0000-0000-0000-000000000000"
RESTORE = f"/admin/v1/restore/{IMAGE}"
ROWS = [
    Route("POST /admin/v1/backups", "/admin/v1/backups", ADMIN, body={}),
    Route("POST /admin/v1/backups/*/pack", f"/admin/v1/backups/{IMAGE}/pack", ADMIN, gives=404),
    Route("DELETE /admin/v1/backups/*", f"/admin/v1/backups/{IMAGE}", ADMIN),
    Route("PUT /admin/v1/restore/*", RESTORE, ADMIN, gives=409),
    Route("POST /admin/v1/restore/*/held", f"{RESTORE}/held", ADMIN, gives=409),
    Route("POST /admin/v1/restore/*/load", f"{RESTORE}/load", ADMIN, gives=409),
    Route("POST /admin/v1/restore/*/finish", f"{RESTORE}/finish", ADMIN, gives=409),
    Route("DELETE /admin/v1/restore", "/admin/v1/restore", ADMIN),
]
