"""A certificate authority, and a certificate from it for loopback."""

import subprocess


def make_certificates(folder, subject="IP:127.0.0.1"):
    """The server's TLS settings. Clients trust the file that `tls.ca.file` names."""

    def issue(name, *words):
        key, certificate = folder / f"{name}.key", folder / f"{name}.pem"
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "group:P-256", "-noenc"]
        command += ["-subj", f"/CN={name}", "-keyout", key, "-out", certificate, *words]
        subprocess.run(command, check=True, capture_output=True)
        return str(key), str(certificate)

    ca_key, ca = issue("ca", "-addext", "keyUsage=keyCertSign")
    key, certificate = issue(
        "server",
        *("-CA", ca, "-CAkey", ca_key),
        *("-addext", f"subjectAltName={subject}", "-addext", "basicConstraints=CA:false"),
    )
    return {"tls.cert.file": certificate, "tls.key.file": key, "tls.ca.file": ca}
