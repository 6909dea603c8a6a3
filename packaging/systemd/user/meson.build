configure_file(input: 'stoker.service.in', output: 'stoker.service', configuration: paths,
  install_dir: 'lib/systemd/user')
install_data('stoker.socket', install_dir: 'lib/systemd/user')
install_data('stoker-generator', install_dir: 'lib/systemd/user-generators',
  install_mode: 'rwxr-xr-x')
