---
# All hosts go through this in step, since the nodes of a pair need each other.
- name: Judge the nodes, and choose those of this turn
  gpufleet.stack._stage:
    name: choose_turn
  run_once: true
  register: _nvidia_turn

- name: Prove and open the nodes that are done
  ansible.builtin.include_tasks: steps.yml
  when: inventory_hostname in _nvidia_turn.leaving

- name: Test the chosen nodes
  when: _nvidia_turn.goes_on
  block:
    - name: Take their slots
      gpufleet.stack._stage:
        name: seat
      run_once: true
      register: _nvidia_seated

    - name: Close them
      ansible.builtin.include_tasks: steps.yml
      when: inventory_hostname in _nvidia_seated.joining

    - name: Find those that are closed and not yet stressed
      gpufleet.stack._stage:
        name: untested
      run_once: true
      register: _nvidia_untested

    - name: Stress the node
      gpufleet.stack._stage:
        name: stress
      when: inventory_hostname in _nvidia_untested.hosts

    - name: Pair the nodes
      gpufleet.stack._stage:
        name: pair
      run_once: true
      register: _nvidia_pairs

    - name: Start the all-reduce on the first node of each pair
      gpufleet.stack._stage:
        name: start_pair
      when: inventory_hostname in _nvidia_pairs.first

    - name: Start the all-reduce on their partners
      gpufleet.stack._stage:
        name: start_pair
      when: inventory_hostname in _nvidia_pairs.others

    - name: Wait for the all-reduce
      gpufleet.stack._stage:
        name: finish_pair
      when: inventory_hostname in _nvidia_pairs.first + _nvidia_pairs.others

# Outside the block, whose condition the next turn's tasks would inherit.
- name: Take the next turn
  ansible.builtin.include_tasks: burn_in_turn.yml
  when: _nvidia_turn.goes_on
