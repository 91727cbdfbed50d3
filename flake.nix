{
  description = "Does this harness make a coding agent better, and at what cost?";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.05";

  outputs = { self, nixpkgs }:
    let
      forSystem = system:
        let
          pkgs = nixpkgs.legacyPackages.${system};

          # Under the names that a campaign's `toolchain` uses, which are conda-forge's.
          programs = {
            inherit (pkgs) bash bubblewrap coreutils diffutils findutils gawk gzip;
            ca-certificates = pkgs.cacert;
            git = pkgs.gitMinimal;
            grep = pkgs.gnugrep;
            nodejs = pkgs.nodejs_24;
            procps-ng = pkgs.procps;
            python = pkgs.python312;
            sed = pkgs.gnused;
            tar = pkgs.gnutar;
          };
          versions = builtins.toFile "versions.json"
            (builtins.toJSON (builtins.mapAttrs (_: program: program.version) programs));
          cxx = pkgs.stdenv.cc.cc.lib;

          toolchain = pkgs.buildEnv {
            name = "pinbench-toolchain";
            paths = builtins.attrValues programs;
            pathsToLink = [ "/bin" "/lib/node_modules" ];
            # coreutils and procps both have `kill` and `uptime`.
            ignoreCollisions = true;
            # The default Docker image links to the certificates, the zones and the libraries.
            postBuild = ''
              mkdir -p $out/lib $out/share/pinbench $out/ssl
              cp ${versions} $out/share/pinbench/versions.json
              ln -s ${pkgs.cacert}/etc/ssl/certs/ca-bundle.crt $out/ssl/cacert.pem
              ln -s ${pkgs.tzdata}/share/zoneinfo $out/share/zoneinfo
              ln -s ${cxx}/lib/libgcc_s.so.1 ${cxx}/lib/libstdc++.so.6 $out/lib/
            '';
          };

          # pinbench's own packages are the wheels of requirements.lock. They need two libraries
          # that Nix's Python would not find, so they get an environment apart from the host's.
          command = name: script: pkgs.writeShellScriptBin name ''
            set -eu
            export PYTHON=${programs.python}/bin/python3
            export PINBENCH_VENV="$PINBENCH_CLONE/.venv/${baseNameOf programs.python.outPath}"
            export LD_LIBRARY_PATH=${cxx}/lib:${pkgs.zlib}/lib
            ${script}
          '';
          pinbench = command "pinbench" ''
            "$PINBENCH_CLONE/doit" list >/dev/null
            exec "$PINBENCH_VENV/bin/pinbench" "$@"
          '';
          doit = command "doit" ''
            if [ -d pins ] && ! [ . -ef "$PINBENCH_CLONE" ]; then
              exec ${pinbench}/bin/pinbench "$@"
            fi
            exec "$PINBENCH_CLONE/doit" "$@"
          '';
        in
        {
          packages = { inherit toolchain; default = toolchain; };

          devShells.default = pkgs.mkShellNoCC {
            packages = [ toolchain doit pinbench ];
            PINBENCH_NIX_TOOLCHAIN = "${toolchain}";
            PINBENCH_NIX_REVISION = nixpkgs.rev;
            shellHook = ''
              export PINBENCH_CLONE="$(git rev-parse --show-toplevel 2>/dev/null || pwd)"
              # The commands run that folder's code, so it must not be just any repository.
              if ! cmp -s "$PINBENCH_CLONE/flake.nix" ${./flake.nix}; then
                echo "Enter this shell from the clone of pinbench, and change folder after." >&2
                unset PINBENCH_CLONE
              fi
            '';
          };

          checks.toolchain = pkgs.runCommand "pinbench-toolchain-check" { } ''
            export HOME=$TMPDIR
            cd ${toolchain}
            for program in awk bash bwrap chown diff env find git grep gzip node ps python sed tar; do
              bin/$program --version >/dev/null
            done
            bin/node lib/node_modules/npm/bin/npm-cli.js --version
            bin/python3 -I -S -c 'import ctypes, select, socket'
            ls -L lib/libgcc_s.so.1 lib/libstdc++.so.6 share/zoneinfo/UTC ssl/cacert.pem
            touch $out
          '';
        };

      each = output: {
        x86_64-linux = (forSystem "x86_64-linux").${output};
        aarch64-linux = (forSystem "aarch64-linux").${output};
      };
    in
    {
      packages = each "packages";
      devShells = each "devShells";
      checks = each "checks";
    };
}
