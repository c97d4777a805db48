<!-- The five joints of the SO-101, with the jaw as a fixed mass. Masses, inertias and offsets are
     those published by TheRobotStudio (SO-ARM100 at fda892c, Apache-2.0); the shapes only draw.
     The servos act through applied torques, so there are no actuators. There are no contacts, and
     the ranges are for reference: calibrated arms exceed them. -->
<mujoco model="so101">
  <compiler angle="radian" autolimits="false" inertiafromgeom="false"/>
  <option integrator="Euler">
    <flag contact="disable" constraint="disable"/>
  </option>

  <default>
    <joint axis="0 0 1" armature="0.03246" limited="false"/>
    <geom contype="0" conaffinity="0" type="capsule" size="0.013" rgba="0.95 0.75 0.15 1"/>
    <default class="servo">
      <geom type="cylinder" size="0.017 0.021" pos="0 0 0.018" rgba="0.15 0.15 0.17 1"/>
    </default>
  </default>

  <worldbody>
    <geom name="base" type="box" size="0.045 0.04 0.012" pos="0.02 0 0.012"/>
    <body name="shoulder" pos="0.0388353 0 0.0624" quat="0 0 1 0">
      <joint name="shoulder_pan" range="-1.91986 1.91986"/>
      <inertial mass="0.100006" pos="-0.0307604 -1.66727e-5 -0.0252713"
        fullinertia="8.3759e-5 8.10403e-5 2.39783e-5 7.55525e-8 -1.16342e-6 1.54663e-7"/>
      <geom class="servo"/>
      <geom fromto="0 0 0 -0.0304 0 -0.0542"/>
      <body name="upper_arm" pos="-0.0303992 -0.0182778 -0.0542" quat="1 -1 -1 -1">
        <joint name="shoulder_lift" range="-1.74533 1.74533"/>
        <inertial mass="0.103" pos="-0.0898471 -0.00838224 0.0184089"
          fullinertia="4.08002e-5 1.47318e-4 1.42487e-4 -1.97819e-5 -4.03016e-8 8.97326e-9"/>
        <geom class="servo"/>
        <geom fromto="0 0 0.018 -0.1126 -0.028 0.018"/>
        <body name="forearm" pos="-0.11257 -0.028 0" quat="1 0 0 1">
          <joint name="elbow_flex" range="-1.69 1.69"/>
          <inertial mass="0.104" pos="-0.0980701 0.00324376 0.0182831"
            fullinertia="2.87438e-5 1.59844e-4 1.4529e-4 7.41152e-6 1.26409e-6 -4.90188e-8"/>
          <geom class="servo"/>
          <geom fromto="0 0 0.018 -0.1349 0.0052 0.018"/>
          <body name="wrist" pos="-0.1349 0.0052 0" quat="1 0 0 -1">
            <joint name="wrist_flex" range="-1.65806 1.65806"/>
            <inertial mass="0.079" pos="-1.03312e-4 -0.0386143 0.0281156"
              fullinertia="3.68263e-5 2.5391e-5 2.1e-5 1.7893e-8 -5.28128e-8 3.6412e-6"/>
            <geom class="servo"/>
            <geom fromto="0 0 0.018 0 -0.05 0.018"/>
            <body name="hand" pos="0 -0.0611 0.0181" quat="0.0172091 -0.0172091 0.706897 0.706897">
              <joint name="wrist_roll" range="-2.74385 2.84121"/>
              <inertial mass="0.087" pos="2.13627e-4 2.45138e-4 -0.025187"
                fullinertia="2.75087e-5 4.33657e-5 3.45059e-5 -3.35241e-7 -5.7352e-6 -5.17847e-8"/>
              <geom class="servo" size="0.019 0.017" pos="0 0 -0.012"/>
              <geom size="0.005" fromto="-0.015 0 -0.03 -0.008 0 -0.096"/>
              <body name="jaw" pos="0.0202 0.0188 -0.0234" quat="1 1 0 0">
                <inertial mass="0.012" pos="-0.00157495 -0.0300244 0.0192755"
                  fullinertia="6.61427e-6 1.89032e-6 5.28738e-6 -3.19807e-7 -5.90717e-9 -1.09945e-7"/>
                <geom size="0.005" fromto="0 0 0.019 -0.01 -0.072 0.019"/>
              </body>
              <!-- A point mass at the gripper frame; episodes set it. -->
              <body name="payload" pos="-0.0079 -2.18121e-4 -0.0981274">
                <inertial mass="0" pos="0 0 0" diaginertia="0 0 0"/>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
