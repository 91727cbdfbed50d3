# Stands in for nixpkgs, with only the attributes that the project's flake uses. Every program is
# the one in conda-forge's toolchain, which `given.json` locates, and is built with the host's sh.
{
  outputs = { self }:
    let
      given = builtins.fromJSON (builtins.readFile ./given.json);
      forSystem = system:
        let
          build = name: attributes: script: derivation ({
            inherit name system;
            builder = "/bin/sh";
            args = [ "-ec" script ];
            PATH = "/usr/bin:/bin";
          } // attributes);
          prefix = build "prefix" { } ''
            mkdir $out
            tar -C ${given.prefix} -c --exclude='*.a' --exclude=terminfo --exclude=cmake \
              --exclude='lib/perl*' --exclude='lib/t[ck]*' --exclude=site-packages --exclude=idlelib \
              --exclude=docs --exclude=man bin lib libexec ssl share/zoneinfo/UTC | tar -C $out -x
          '';
          program = name: prefix // { version = given.versions.${name}; };
        in
        builtins.mapAttrs (_: program) {
          bash = "bash"; bubblewrap = "bubblewrap"; coreutils = "coreutils";
          diffutils = "diffutils"; findutils = "findutils"; gawk = "gawk"; gitMinimal = "git";
          gnugrep = "grep"; gnused = "sed"; gnutar = "tar"; gzip = "gzip"; nodejs_24 = "nodejs";
          procps = "procps-ng"; python312 = "python";
        } // {
          cacert = build "cacert" { version = given.versions.ca-certificates; } ''
            mkdir -p $out/etc/ssl/certs
            cp ${prefix}/ssl/cacert.pem $out/etc/ssl/certs/ca-bundle.crt
          '';
          tzdata = prefix;
          zlib = prefix;
          stdenv.cc.cc.lib = prefix;
          buildEnv = { name, paths, pathsToLink, ignoreCollisions, postBuild }: build name { } ''
            for folder in ${toString pathsToLink}; do
              mkdir -p $out$folder
              ln -s ${prefix}$folder/* $out$folder/
            done
            ${postBuild}
          '';
          runCommand = build;
          writeShellScriptBin = name: text: build name { text = "#!/bin/sh\n${text}"; } ''
            mkdir -p $out/bin
            printf %s "$text" > $out/bin/${name}
            chmod +x $out/bin/${name}
          '';
          # The variables of this derivation's build are those that `nix develop` would set.
          mkShellNoCC = attributes: build "shell" attributes ''
            env | grep '^PINBENCH_' | sed 's/^/export /' > $out
            for package in $packages; do echo "PATH=$package/bin:\$PATH"; done >> $out
            printf %s "$shellHook" >> $out
          '';
        };
    in
    { legacyPackages = { x86_64-linux = forSystem "x86_64-linux"; aarch64-linux = forSystem "aarch64-linux"; }; };
}
