# Plain syntax only, so that the classic builder and BuildKit both work.
# The last stage is the full image; `--target no-desktop` builds a small one without the desktop.
# In each, layers run from what changes least to what changes most, so a source change rebuilds in
# seconds.

FROM debian:trixie-slim AS base
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates curl file git jq less make nano openssh-client patch procps ripgrep \
        tmux unzip vim-tiny wget xz-utils zip \
        python-is-python3 python3-pip python3-venv \
    && apt-get distclean \
    && find / -xdev -type f -perm /6000 -exec chmod ug-s {} +

# pip and npm install into ~/.local for `box`, and into /usr/local for root in a derived image.
RUN useradd --uid 1000 --user-group --create-home --shell /bin/bash box \
    && install -d --owner box --group box \
        /workspace /home/box/chrome-profile /home/box/.local /home/box/.local/bin \
        /home/box/.local/lib \
    && printf '[global]\nbreak-system-packages = true\n' > /etc/pip.conf \
    && echo 'prefix=${HOME}/.local' > /etc/npmrc \
    && echo 'prefix=/usr/local' > /root/.npmrc

LABEL org.opencontainers.image.title="agent-box" \
      org.opencontainers.image.description="A Linux computer for AI agents" \
      org.opencontainers.image.licenses="MIT"
ENV BOX_IN_IMAGE=1 \
    LANG=C.UTF-8 \
    PATH=/home/box/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
WORKDIR /workspace
EXPOSE 1337 1340 6080
HEALTHCHECK --interval=5s --timeout=5s --start-period=60s CMD ["/usr/local/bin/boxd", "check"]
# Isolated mode: nothing that the agent installs or writes can be imported by the daemons.
ENTRYPOINT ["/opt/agent-box/bin/python", "-I", "-m", "box_host.boxd"]
CMD []


FROM base AS dependencies
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore
COPY requirements/build.txt requirements/image.txt /requirements/
RUN python3 -m venv --without-pip /opt/agent-box \
    && pip --python /opt/agent-box/bin/python install --require-hashes -r /requirements/image.txt \
    && python3 -m venv --without-pip /opt/build \
    && pip --python /opt/build/bin/python install --require-hashes -r /requirements/build.txt


FROM dependencies AS package
COPY . /source
RUN cd /source \
    && /opt/build/bin/hatchling build --target wheel \
    && pip --python /opt/agent-box/bin/python install --no-deps --no-index \
        --no-warn-script-location --root /staged dist/*.whl \
    && install -D image/make_secrets.py /staged/opt/agent-box/bin/make-secrets \
    && install -D --mode 644 image/ssh_config /staged/etc/ssh/ssh_config.d/agent-box.conf \
    && install -D image/boxd /staged/usr/local/bin/boxd \
    && install -D --mode 644 image/profile.sh /staged/etc/profile.d/agent-box.sh


# It comes before the desktop's stages, since the classic builder builds all that precede a target.
FROM base AS no-desktop
COPY --from=dependencies /opt/agent-box /opt/agent-box
ENV BOX_DESKTOP_INSTALLED=0
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 1000:1000
COPY --from=package /staged /


# Only noVNC's pages: the viewer serves and bridges them, so the package's dependencies stay out.
FROM base AS novnc
WORKDIR /download
RUN apt-get update && apt-get download novnc && dpkg-deb --extract novnc_*.deb /novnc


# Noto's sans-serif fonts for the scripts that the system's fonts lack. Its Latin ones stay out:
# fontconfig would prefer them, and every page and recorded point would shift.
FROM base AS fonts
WORKDIR /download
RUN apt-get update && apt-get download fonts-noto-core && dpkg-deb --extract fonts-*.deb /noto \
    && cd /noto/usr/share/fonts/truetype/noto \
    && find . -type f ! -name 'NotoSans[A-Z]*' ! -name 'NotoSerifTibetan-*' -delete \
    && rm NotoSansDisplay-*


FROM base AS system
# Chromium loads these two only to debug its own use of Vulkan.
RUN printf 'path-exclude /usr/lib/chromium/%s*\n' libVkLayer_khronos_validation libVkICD_mock_icd \
        > /etc/dpkg/dpkg.cfg.d/agent-box \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        # The desktop
        chromium ffmpeg libnss3-tools openbox tigervnc-scraping-server tint2 xauth xterm xvfb \
        fonts-dejavu-core fonts-liberation fonts-noto-cjk fonts-noto-color-emoji \
        # The accessibility bus, on which native programs publish their trees
        at-spi2-core dbus-daemon \
        # GTK depends on a session bus, and apt's own choice would bring systemd
        dbus-x11 \
        # What screen capture loads by name
        libxcb-randr0 libxcb-render0 libxcb-shm0 libxcb-xfixes0 \
        # Node, and the headers with which npm builds an addon without a download
        libnode-dev nodejs \
    && apt-get distclean \
    && find / -xdev -type f -perm /6000 -exec chmod ug-s {} + \
    && install -d --mode 1777 /tmp/.X11-unix \
    # Xvfb must write its keymap even on a full disk; boxd points this link at memory.
    && rm -r /var/lib/xkb && ln -s /dev/shm/.agent-box-xkb /var/lib/xkb

# npm's own release, checked by its digest. Debian's would bring webpack, Babel and ESLint with it.
RUN version=10.9.4 npm=/usr/local/lib/node_modules/npm \
    && digest=3a7506f37e85c1ba1021baad79f0cd9724748131f321fc117c4dc3ba235ec01b \
    && digest=${digest}e7327584a41d15117c01945560aa9373220628fcc1e1dddd877a5fe9b336a900 \
    && COREPACK_HOME=/tmp/corepack corepack install --global "npm@$version+sha512.$digest" \
    && mkdir -p "${npm%/*}" \
    && mv "$(find /tmp/corepack -type d -path "*/npm/$version")" "$npm" \
    && rm -r /tmp/corepack \
    && printf '%s\n' globalconfig=/etc/npmrc nodedir=/usr update-notifier=false > "$npm/npmrc" \
    && ln -s "$npm/bin/npm-cli.js" /usr/local/bin/npm \
    && ln -s "$npm/bin/npx-cli.js" /usr/local/bin/npx \
    && ln -s "$npm/node_modules/node-gyp/bin/node-gyp.js" /usr/local/bin/node-gyp


FROM system
COPY --from=novnc /novnc/usr/share/novnc /usr/share/novnc
COPY --from=novnc /novnc/usr/share/doc/novnc /usr/share/doc/novnc
COPY --from=fonts /noto/usr/share/fonts /usr/share/fonts
COPY --from=fonts /noto/usr/share/doc /usr/share/doc
RUN fc-cache --system-only
COPY --from=dependencies /opt/agent-box /opt/agent-box
USER 1000:1000
COPY --from=package /staged /
