#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process: assembles a root file system and hands over to systemd.
set -eu
/bin/busybox --install -s /bin
export PATH=/bin
umask 022

repository=$(cat /repository)
user=$(cat /user)
uid=1000

share() {
  mkdir -p "$2"
  mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=512000,cache=loose "$1" "$2"
}

load_drivers() {
  mkdir -p /dev /proc
  mount -t devtmpfs dev /dev
  mount -t proc proc /proc
  for module in /modules/*; do insmod "$module"; done
}

build_root() {
  mkdir /new
  mount -t ext4 -o noinit_itable /dev/vda /new
  cd /new
  mkdir -p dev etc home lab proc run sys var/lib var/log
  mkdir -m 1777 tmp var/tmp
  mkdir -m 700 root
  for name in bin sbin lib lib32 lib64; do ln -s "usr/$name" "$name"; done
  ln -s ../run var/run
  ln -s ../run/lock var/lock
  share usr usr
  share opt opt
  share kernel lab/kernel
  share repository "./$repository"
  share etc /host-etc
  mkdir -p lab/etc/upper lab/etc/work
  mount -t overlay -o lowerdir=/host-etc,upperdir=/new/lab/etc/upper,workdir=/new/lab/etc/work \
    etc etc
  cp /agent.py lab/
}

forget_host() {
  rm -rf etc/systemd/system etc/systemd/user
  for name in fstab environment machine-id hostname subuid subgid shadow gshadow; do
    rm -f "etc/$name" "etc/$name-"
    touch "etc/$name"
  done
  tr -d - </proc/sys/kernel/random/uuid >etc/machine-id
  echo lab >etc/hostname
  printf '127.0.0.1 localhost lab\n::1 localhost\n' >etc/hosts
}

add_user() {
  for name in passwd group; do
    awk -F: '$3 < 1000 || $3 == 65534' "/host-etc/$name" >"etc/$name"
  done
  echo "$user:x:$uid:$uid::/home/$user:/bin/bash" >>etc/passwd
  echo "$user:x:$uid:" >>etc/group
  awk -F: '{ print $1 ":*:::::::" }' etc/passwd >etc/shadow
  chmod 600 etc/shadow
  echo "$user:100000:65536" | tee etc/subuid >etc/subgid
  mkdir "home/$user"
  # Git refuses a repository that another account owns.
  printf '[safe]\n\tdirectory = "%s"\n' "$repository" | tee root/.gitconfig >"home/$user/.gitconfig"
  chown -R "$uid:$uid" "home/$user"
}

# The host's /usr has no modules for this kernel, and no udev runs to open up the device nodes.
load_modules_on_demand() {
  printf '#!/bin/sh\nexec /usr/sbin/chroot /lab/kernel /bin/busybox modprobe "$@"\n' >lab/modprobe
  chmod +x lab/modprobe
  echo /lab/modprobe >/proc/sys/kernel/modprobe
  mkdir /dev/net
  mknod -m 666 /dev/net/tun c 10 200
  mknod -m 666 /dev/fuse c 10 229
}

configure_systemd() {
  mkdir -p etc/systemd/system etc/systemd/system-generators etc/systemd/logind.conf.d
  for path in usr/lib/systemd/system-generators/*; do
    ln -sf /dev/null "etc/systemd/system-generators/${path##*/}"
  done
  for path in usr/lib/systemd/system/sysinit.target.wants/* \
    usr/lib/systemd/system/timers.target.wants/* modprobe@.service systemd-remount-fs.service; do
    case ${path##*/} in
      systemd-journald.service | systemd-sysctl.service | dev-mqueue.mount) ;;
      *) ln -sf /dev/null "etc/systemd/system/${path##*/}" ;;
    esac
  done
  # Each command is a login of its own, and the user's manager has to outlive them all.
  printf '[Login]\nUserStopDelaySec=infinity\n' >etc/systemd/logind.conf.d/lab.conf
  cat >etc/systemd/system/lab.service <<UNIT
[Unit]
Requires=dbus.service systemd-logind.service
After=dbus.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate

[Service]
ExecStart=/usr/bin/python3 -I -S /lab/agent.py $(echo /dev/vport*)
StandardOutput=journal+console
UNIT
}

load_drivers
build_root
forget_host
add_user
load_modules_on_demand
configure_systemd
mount -o remount,ro /new/etc
umount /proc
mount --move /dev dev
exec switch_root /new /usr/lib/systemd/systemd --unit=lab.service
