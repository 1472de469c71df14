from diffusion_lib.cli import main

raise SystemExit(main())
