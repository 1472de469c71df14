"""JupyterHub for one class on one Linux machine. docs/classroom.md says how to use it."""

import os
import sysconfig

c = get_config()  # noqa: F821

c.JupyterHub.bind_url = "http://127.0.0.1:8000"  # put HTTPS in front of this, and do not widen it
c.PAMAuthenticator.allowed_groups = {"students", "teachers"}
c.PAMAuthenticator.admin_groups = {"teachers"}

# Each login adds the lessons that the learner's folder lacks, where no classmate can read them.
START = 'umask 077; diffusion-course start my-course --copy-only; exec jupyterhub-singleuser "$@"'
c.Spawner.cmd = ["sh", "-c", START, "sh"]
c.Spawner.default_url = "/lab/tree/my-course/00_start_here.ipynb"
c.Spawner.http_timeout = 300  # a whole class logs in at once
c.Spawner.environment = {
    "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),
    "OMP_NUM_THREADS": "1",  # or every kernel takes every core, and they fight
}
# A lesson's kernel lives on after its tab is closed. End it when it has been idle for 20 minutes.
c.Spawner.args = ["--MappingKernelManager.cull_idle_timeout=1200"]
